#include "query/token_stream.h"

#include "query/query_value.h"

enum { QUOTED_MAX = 40 }; /* characters of a token in a message */

void tokens_start(struct token_stream *in, struct span text, struct query_error *error)
{
    size_t position = 1;
    for (size_t at = 0, length; at < text.n; at += length, position++) {
        length = utf8_length(text.p + at, text.p + text.n);
        if (length == 0) {
            query_error_set(error, QUERY_SYNTAX, position, "the query is not UTF-8");
            break;
        }
    }
    in->lexer = (struct lexer){.rest = span_skip_bom(text), .position = 1, .error = error};
    in->token = lexer_next(&in->lexer);
}

struct token tokens_take(struct token_stream *in)
{
    struct token token = in->token;
    in->token = lexer_next(&in->lexer);
    return token;
}

bool tokens_accept(struct token_stream *in, enum token_kind kind)
{
    if (in->token.kind != kind)
        return false;
    tokens_take(in);
    return true;
}

/* For the mistakes of those who know jq or SQL. */
static const char *advice(const struct token *token, const char *expected)
{
    if (token->kind == TOKEN_NUMBER)
        return strstr(expected, "name") != NULL
                   ? " (a name that begins with a digit goes in double quotes; an index is a[0])"
                   : " (a number goes in backticks: `10`)";
    if (token->kind == TOKEN_ASSIGN)
        return " (compare with ==)";
    if (token->kind == TOKEN_DOT)
        return " (a path begins without a dot: a.b, or @ for the whole)";
    if (span_is_nocase(token->text, "and") || span_is_nocase(token->text, "or"))
        return " (write && or ||)";
    return "";
}

void tokens_refuse(struct token_stream *in, const char *expected)
{
    struct token *token = &in->token;
    struct span shown = {token->text.p, text_offset(token->text, QUOTED_MAX)};
    if (token->kind == TOKEN_END)
        query_error_set(in->lexer.error, QUERY_SYNTAX, token->position,
                        "expected %s, but the query ends", expected);
    else
        query_error_set(in->lexer.error, QUERY_SYNTAX, token->position,
                        "expected %s, but found %.*s%s", expected, SPAN_ARG(shown),
                        advice(token, expected));
    token->kind = TOKEN_END;
}

void tokens_expect(struct token_stream *in, enum token_kind kind, const char *expected)
{
    if (!tokens_accept(in, kind))
        tokens_refuse(in, expected);
}

enum token_kind tokens_peek(const struct token_stream *in, size_t distance)
{
    struct token_stream ahead = *in;
    while (distance-- > 0)
        tokens_take(&ahead);
    return ahead.token.kind;
}

bool tokens_at_subscript(const struct token_stream *in)
{
    enum token_kind inside = tokens_peek(in, 1);
    return inside == TOKEN_NUMBER || inside == TOKEN_COLON ||
           (inside == TOKEN_STAR && tokens_peek(in, 2) == TOKEN_CLOSE_BRACKET);
}

/* A number that no array could reach becomes another such. */
static int64_t integer_of(struct span text)
{
    bool negative = text.p[0] == '-';
    int64_t number = 0;
    for (size_t i = negative; i < text.n && number <= UINT32_MAX; i++)
        number = number * 10 + (text.p[i] - '0');
    return negative ? -number : number;
}

size_t tokens_take_slice(struct token_stream *in, int64_t numbers[SLICE_PARTS])
{
    for (size_t i = 0; i < SLICE_PARTS; i++)
        numbers[i] = SLICE_ABSENT;
    size_t parts = 0;
    do {
        if (in->token.kind == TOKEN_NUMBER)
            numbers[parts] = integer_of(tokens_take(in).text);
    } while (++parts < SLICE_PARTS && tokens_accept(in, TOKEN_COLON));
    tokens_expect(in, TOKEN_CLOSE_BRACKET, "\"]\"");
    return parts;
}
