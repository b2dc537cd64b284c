/* The tokens of a query, and the message for a wrong one. Private to this folder. */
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

/* A copy can be used to look ahead. */
struct token_stream {
    struct token token; /* the next; TOKEN_END after an error */
    struct span rest;   /* what follows it */
    size_t position;
    struct query_error *error;
};

/* Refuses text that is not UTF-8. */
void tokens_start(struct token_stream *in, struct span text, struct query_error *error);

struct token tokens_take(struct token_stream *in);

/* Takes the next token if it is of this kind. */
bool tokens_accept(struct token_stream *in, enum token_kind kind);

/* The same, but any other token is a syntax error. `expected` is for its message. */
void tokens_expect(struct token_stream *in, enum token_kind kind, const char *expected);
void tokens_refuse(struct token_stream *in, const char *expected);

/* The kind of the token that comes `distance` after the next. */
enum token_kind tokens_peek(const struct token_stream *in, size_t distance);

/* Whether the next token, a "[", begins [1], [1:2] or [*] rather than a list. */
bool tokens_at_subscript(const struct token_stream *in);

enum { SLICE_START, SLICE_STOP, SLICE_STEP, SLICE_PARTS };
#define SLICE_ABSENT INT64_MIN

/* Takes "start:stop:step]", and returns how many parts there were: one for an index. */
size_t tokens_take_slice(struct token_stream *in, int64_t numbers[SLICE_PARTS]);

/* Writes the text of a name or a raw string, or the compact JSON of a literal. */
void lexer_decode(const struct token *token, struct buf *out, struct query_error *error);
