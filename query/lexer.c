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

static struct token take(struct lexer *lexer, enum token_kind kind, size_t length)
{
    struct token token = {kind, {lexer->rest.p, length}, lexer->position};
    lexer->position += text_length(token.text);
    lexer->rest = span_after(lexer->rest, length);
    return token;
}

/* Takes the first character, and all after it that pass the test. */
static struct token take_while(struct lexer *lexer, enum token_kind kind, bool (*passes)(char))
{
    size_t length = 1;
    while (length < lexer->rest.n && passes(lexer->rest.p[length]))
        length++;
    return take(lexer, kind, length);
}

static struct token take_quoted(struct lexer *lexer, enum token_kind kind)
{
    struct span rest = lexer->rest;
    for (size_t i = 1; i < rest.n; i += rest.p[i] == '\\' ? 2 : 1)
        if (rest.p[i] == rest.p[0])
            return take(lexer, kind, i + 1);
    query_error_set(lexer->error, QUERY_SYNTAX, lexer->position, "this %c is never closed",
                    rest.p[0]);
    return take(lexer, TOKEN_END, 0);
}

static struct token take_symbol(struct lexer *lexer)
{
    for (size_t i = 0; i < COUNT(symbols); i++)
        if (span_starts(lexer->rest, symbols[i].text))
            return take(lexer, symbols[i].kind, strlen(symbols[i].text));
    struct buf quoted = {0};
    js_quote(&quoted, (struct span){lexer->rest.p, text_first_length(lexer->rest)});
    query_error_set(lexer->error, QUERY_SYNTAX, lexer->position,
                    "unexpected character %s (a name that has one goes in double quotes)",
                    buf_string(&quoted));
    buf_free(&quoted);
    return take(lexer, TOKEN_END, 0);
}

struct token lexer_next(struct lexer *lexer)
{
    while (lexer->rest.n > 0 && is_blank(lexer->rest.p[0]))
        take(lexer, TOKEN_END, 1);
    if (lexer->rest.n == 0 || lexer->error->kind != QUERY_OK)
        return take(lexer, TOKEN_END, 0);
    const char *p = lexer->rest.p;
    bool has_second = lexer->rest.n > 1;
    if (is_letter(p[0]))
        return take_while(lexer, TOKEN_NAME, is_name_character);
    if (p[0] == '$' && has_second && is_letter(p[1]))
        return take_while(lexer, TOKEN_VARIABLE, is_name_character);
    if (is_digit(p[0]) || (p[0] == '-' && has_second && is_digit(p[1])))
        return take_while(lexer, TOKEN_NUMBER, is_digit);
    if (p[0] == '"')
        return take_quoted(lexer, TOKEN_QUOTED_NAME);
    if (p[0] == '\'')
        return take_quoted(lexer, TOKEN_RAW_STRING);
    return p[0] == '`' ? take_quoted(lexer, TOKEN_LITERAL) : take_symbol(lexer);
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
    enum js_error outcome = js_parse(buf_span(&json), JS_STRICT, out).error;
    if (outcome == JS_TOO_DEEP)
        query_error_set(error, QUERY_LIMIT, token->position, "the literal is nested deeper than %d",
                        JS_DEPTH_MAX);
    else if (outcome != JS_OK)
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
