/* The parser's view of the tokens: the next one, those beyond it, and the message for a wrong one.
 * Private to this folder. */
#pragma once

#include "query/lexer.h"

struct token_stream {
    struct lexer lexer;
    struct token token; /* the next; TOKEN_END after an error */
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
