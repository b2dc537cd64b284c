/* The tokens of a query. Private to this folder. */
#pragma once

#include "query/query_error.h"

enum token_kind {
    TOKEN_END, /* also after an error */
    TOKEN_NAME,
    TOKEN_QUOTED_NAME,
    TOKEN_VARIABLE,
    TOKEN_NUMBER,
    TOKEN_RAW_STRING,
    TOKEN_LITERAL,
    TOKEN_CURRENT,
    TOKEN_ROOT,
    TOKEN_AMPERSAND,
    TOKEN_ASSIGN,
    TOKEN_COMMA,
    TOKEN_COLON,
    TOKEN_NOT,
    TOKEN_OPEN_PAREN,
    TOKEN_CLOSE_PAREN,
    TOKEN_OPEN_BRACE,
    TOKEN_CLOSE_BRACE,
    TOKEN_CLOSE_BRACKET,
    TOKEN_PIPE,
    TOKEN_QUESTION,
    TOKEN_OR,
    TOKEN_AND,
    TOKEN_EQUAL,
    TOKEN_NOT_EQUAL,
    TOKEN_LESS,
    TOKEN_LESS_EQUAL,
    TOKEN_GREATER,
    TOKEN_GREATER_EQUAL,
    TOKEN_PLUS,
    TOKEN_MINUS,
    TOKEN_STAR,
    TOKEN_TIMES,
    TOKEN_DIVIDE,
    TOKEN_FLOOR_DIVIDE,
    TOKEN_MODULO,
    TOKEN_FLATTEN,
    TOKEN_FILTER,
    TOKEN_DOT,
    TOKEN_OPEN_BRACKET,
    TOKEN_KINDS,
};

struct token {
    enum token_kind kind;
    struct span text; /* as written, with any quotes */
    size_t position;
};

/* Set `rest` to the query, `position` to 1, and `error`. A copy can be used to look ahead. */
struct lexer {
    struct span rest;
    size_t position;
    struct query_error *error;
};

struct token lexer_next(struct lexer *lexer);

/* Writes the text of a name or a raw string, or the compact JSON of a literal. */
void lexer_decode(const struct token *token, struct buf *out, struct query_error *error);
