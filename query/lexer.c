#include "query/lexer.h"

#include "query/query_value.h"

/* Where one begins another, the longer comes first. */
static const struct {
    const char *text;
    enum token_kind kind;
} symbols[] = {
    {"[]", TOKEN_FLATTEN},      {"[?", TOKEN_FILTER},       {"[", TOKEN_OPEN_BRACKET},
    {"]", TOKEN_CLOSE_BRACKET}, {"||", TOKEN_OR},           {"|", TOKEN_PIPE},
    {"&&", TOKEN_AND},          {"&", TOKEN_AMPERSAND},     {"==", TOKEN_EQUAL},
    {"=", TOKEN_ASSIGN},        {"!=", TOKEN_NOT_EQUAL},    {"!", TOKEN_NOT},
    {"<=", TOKEN_LESS_EQUAL},   {"<", TOKEN_LESS},          {">=", TOKEN_GREATER_EQUAL},
    {">", TOKEN_GREATER},       {"//", TOKEN_FLOOR_DIVIDE}, {"/", TOKEN_DIVIDE},
    {"÷", TOKEN_DIVIDE},        {"%", TOKEN_MODULO},        {"+", TOKEN_PLUS},
    {"-", TOKEN_MINUS},         {"−", TOKEN_MINUS},         {"*", TOKEN_STAR},
    {"×", TOKEN_TIMES},         {".", TOKEN_DOT},           {",", TOKEN_COMMA},
    {":", TOKEN_COLON},         {"?", TOKEN_QUESTION},      {"@", TOKEN_CURRENT},
    {"$", TOKEN_ROOT},          {"(", TOKEN_OPEN_PAREN},    {")", TOKEN_CLOSE_PAREN},
    {"{", TOKEN_OPEN_BRACE},    {"}", TOKEN_CLOSE_BRACE},
};

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static bool is_name_character(char c)
{
    return is_letter(c) || is_digit(c);
}

static struct token take(struct token_stream *in, enum token_kind kind, size_t length)
{
    struct token token = {kind, {in->rest.p, length}, in->position};
    in->position += text_length(token.text);
    in->rest = span_after(in->rest, length);
    return token;
}

/* Takes the first character, and all after it that pass the test. */
static struct token take_while(struct token_stream *in, enum token_kind kind, bool (*passes)(char))
{
    size_t length = 1;
    while (length < in->rest.n && passes(in->rest.p[length]))
        length++;
    return take(in, kind, length);
}

static struct token take_quoted(struct token_stream *in, enum token_kind kind)
{
    struct span rest = in->rest;
    for (size_t i = 1; i < rest.n; i += rest.p[i] == '\\' ? 2 : 1)
        if (rest.p[i] == rest.p[0])
            return take(in, kind, i + 1);
    query_error_set(in->error, QUERY_SYNTAX, in->position, "this %c is never closed", rest.p[0]);
    return take(in, TOKEN_END, 0);
}

static struct token take_symbol(struct token_stream *in)
{
    for (size_t i = 0; i < COUNT(symbols); i++)
        if (span_starts(in->rest, symbols[i].text))
            return take(in, symbols[i].kind, strlen(symbols[i].text));
    struct buf quoted = {0};
    js_quote(&quoted, (struct span){in->rest.p, text_first_length(in->rest)});
    query_error_set(in->error, QUERY_SYNTAX, in->position,
                    "unexpected character %s (a name that has one goes in double quotes)",
                    buf_string(&quoted));
    buf_free(&quoted);
    return take(in, TOKEN_END, 0);
}

static struct token lexer_next(struct token_stream *in)
{
    while (in->rest.n > 0 && is_blank(in->rest.p[0]))
        take(in, TOKEN_END, 1);
    if (in->rest.n == 0 || in->error->kind != QUERY_OK)
        return take(in, TOKEN_END, 0);
    const char *p = in->rest.p;
    bool has_second = in->rest.n > 1;
    if (is_letter(p[0]))
        return take_while(in, TOKEN_NAME, is_name_character);
    if (p[0] == '$' && has_second && is_letter(p[1]))
        return take_while(in, TOKEN_VARIABLE, is_name_character);
    if (is_digit(p[0]) || (p[0] == '-' && has_second && is_digit(p[1])))
        return take_while(in, TOKEN_NUMBER, is_digit);
    if (p[0] == '"')
        return take_quoted(in, TOKEN_QUOTED_NAME);
    if (p[0] == '\'')
        return take_quoted(in, TOKEN_RAW_STRING);
    return p[0] == '`' ? take_quoted(in, TOKEN_LITERAL) : take_symbol(in);
}

/* Copies what is between the quotes, less each backslash that precedes one of `escaped`. */
static void unescape(struct buf *out, struct span quoted, const char *escaped)
{
    for (size_t i = 1; i < quoted.n - 1; i++) {
        if (quoted.p[i] == '\\') {
            i++;
            if (quoted.p[i] == '\0' || strchr(escaped, quoted.p[i]) == NULL)
                buf_add_char(out, '\\');
        }
        buf_add_char(out, quoted.p[i]);
    }
}

static void decode_literal(const struct token *token, struct buf *out, struct query_error *error)
{
    struct buf json = {0};
    unescape(&json, token->text, "`");
    enum js_error status = js_parse(buf_span(&json), JS_STRICT, out).error;
    if (status == JS_TOO_DEEP)
        query_error_set(error, QUERY_LIMIT, token->position, "the literal is nested deeper than %d",
                        JS_DEPTH_MAX);
    else if (status != JS_OK)
        query_error_set(error, QUERY_SYNTAX, token->position,
                        "backticks must hold JSON (a string is written 'like this')");
    buf_free(&json);
}

void lexer_decode(const struct token *token, struct buf *out, struct query_error *error)
{
    if (token->kind == TOKEN_LITERAL)
        decode_literal(token, out, error);
    else if (token->kind == TOKEN_RAW_STRING)
        unescape(out, token->text, "'\\");
    else if (token->kind != TOKEN_QUOTED_NAME)
        buf_add(out, token->text);
    else if (js_parse(token->text, JS_STRICT, NULL).error == JS_OK)
        js_unquote(out, token->text);
    else
        query_error_set(error, QUERY_SYNTAX, token->position,
                        "a name in double quotes must be a JSON string");
}

enum { QUOTED_MAX = 40 }; /* characters of a token in a message */

void tokens_start(struct token_stream *in, struct span text, struct query_error *error)
{
    struct span valid = {text.p, utf8_valid_size(text)};
    if (valid.n < text.n)
        query_error_set(error, QUERY_SYNTAX, text_length(valid) + 1, "the query is not UTF-8");
    *in = (struct token_stream){.rest = span_skip_bom(text), .position = 1, .error = error};
    in->token = lexer_next(in);
}

struct token tokens_take(struct token_stream *in)
{
    struct token token = in->token;
    in->token = lexer_next(in);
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
        query_error_set(in->error, QUERY_SYNTAX, token->position, "expected %s, but the query ends",
                        expected);
    else
        query_error_set(in->error, QUERY_SYNTAX, token->position, "expected %s, but found %.*s%s",
                        expected, SPAN_ARG(shown), advice(token, expected));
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
