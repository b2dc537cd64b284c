#include "normalize/failure.h"

#include <assert.h>
#include <pthread.h>

#include "normalize/pattern.h"
#include "json/json.h"

#define MESSAGE_LINES_MAX 5
#define MESSAGE_DEPTH_MAX 3
#define SEARCH_MAX 4096 /* how much of a message is searched for its code */

/* Matches the start of an error message, but not a record or prose that is about errors. */
static const char error_opening[] =
    "(?ix) \\A \\s* (?: [❌⚠⛔🚫❗] \\x{FE0F}? \\s* )? \\** (?:"
    "    (?: (?: (?:unexpected|internal|fatal|server|client|api|http|network|connection|tool"
    "              |request|validation|mcp) \\h )* error (?: \\h \\(? -?\\d+ \\)? )?"
    "      | (?-i: [A-Z][A-Za-z]* (?:Error|Exception) ) | exception )"
    "    \\** : \\**+ (?! \\h* (?:none|null|false|no|0|\\d+\\.\\d+%?) \\h* (?:\\R|\\z) )"
    "  | error \\h (?! (?:handling|logging|reporting|tracking|monitoring|checking)"
    "                  (?: : | \\h* (?:\\R|\\z) | \\h (?:is|are|was|in|and|for|with|of) \\b ) )"
    "    [a-z]{2,} ing \\b (?<!string) (?! \\** : \\** \\h* \\d )"
    "  | error \\h (?:while|when|during|occurred) \\b"
    "  | error \\h (?:in|from|on|at) \\h [^:\\n]+ :"
    "  | an \\h (?:\\w+ \\h)? error \\h (?:has \\h)? occurred \\b"
    "  | (?:failed|unable) \\h to \\h \\w"
    "  | unknown \\h tool \\h* :"
    "  | traceback \\h \\(most"
    ")";

/* Matches a number only where the words around it make it a status: "HTTP 404", not "block 404". */
#define NAMED(code, phrase)                                                                        \
    "(?i)(?:(?:\\A|\\b(?:http(?:/[\\d.]+)?|status|code|status_?code|error|response|returned|"      \
    "responded|answered|replied|received|got|said|with)\\b)[\\s:='\"(\\[/]*" #code                 \
    "\\b(?![.,-]\\d)|\\(" #code "\\)|\\b" #code "\\W{1,3}(?:" phrase "|client error|error\\b))"

/* The first that matches gives the code. */
static const struct {
    int code;
    const char *pattern;
} code_patterns[] = {
    {400, "(?i)validation errors? for (?:\\w*Arguments\\b|call\\[)|input validation error"},
    {404, NAMED(404, "not found")},
    {429, NAMED(429, "too many|rate limit")},
    {410, NAMED(410, "gone")},
    {422, NAMED(422, "unprocessable")},
    {400, NAMED(400, "bad request")},
    {404, "(?i)\\b(?:unknown|no such) tool\\b"},
    {400, "(?i)\\binvalid (?:request |tool )?(?:argument|param|input\\b)|is a required property"
          "|\\bmissing (?:required )?(?:argument|param|field)"
          "|\\b(?:id|argument|parameter|field)\\b(?: \\S+)? is required"},
    {404, "(?i)\\bnot[ _]found\\b"},
    {429, "(?i)\\btoo many requests\\b"},
    {504, "(?i)\\btimed out\\b|timeout(?:error|exception)?\\b(?!\\s*=)"},
    {503, "(?i)\\bunavailable\\b"},
};

/* Compiled on first use, then only read. Never freed, since a thread may be matching at exit. */
static struct pattern *compiled_opening, *compiled_codes[COUNT(code_patterns)];
static pthread_once_t compiled_once = PTHREAD_ONCE_INIT;

static void compile_patterns(void)
{
    struct buf why = {0};
    compiled_opening = pattern_new(error_opening, &why);
    for (size_t i = 0; i < COUNT(code_patterns); i++)
        compiled_codes[i] = pattern_new(code_patterns[i].pattern, &why);
    assert(why.n == 0);
}

static bool start_matches(struct pattern *const *pattern, struct span text)
{
    pthread_once(&compiled_once, compile_patterns);
    text.n = text.n < SEARCH_MAX ? text.n : SEARCH_MAX;
    return pattern_match(*pattern, text) == MATCH_YES;
}

static bool is_zero(struct span number)
{
    size_t at = 0;
    while (at < number.n && strchr("-0.", number.p[at]) != NULL)
        at++;
    return at == number.n || number.p[at] == 'e' || number.p[at] == 'E';
}

static bool is_set(struct span value)
{
    enum js_type type = js_type(value);
    if (type == JS_NUMBER)
        return !is_zero(value);
    return type == JS_TRUE || (type == JS_STRING && value.n > 2) || !js_is_empty(value);
}

static bool is_short(struct span text)
{
    size_t lines = 0;
    while (text.n > 0 && lines <= MESSAGE_LINES_MAX)
        lines += span_trim(span_cut(&text, '\n')).n > 0;
    return lines <= MESSAGE_LINES_MAX;
}

bool failure_detected(const struct document *document)
{
    const struct envelope_members *outcome = &document->outcome;
    if (document->json.n > 0)
        return js_type(outcome->success) == JS_FALSE || js_is(outcome->status, "error") ||
               is_set(outcome->error);
    struct span text = span_trim(document->text);
    return is_short(text) && start_matches(&compiled_opening, text);
}

/* mcpo wraps a tool's message twice, the second time as Python prints it: 500: {'message': '…'} */
static bool add_mcpo_message(struct buf *out, struct span text)
{
    static const char opening[] = ": {'message': ";
    size_t at = strlen("500") + strlen(opening);
    if (text.n < at + 3 || !span_starts(span_after(text, strlen("500")), opening) ||
        text.p[text.n - 1] != '}' || text.p[text.n - 2] != text.p[at])
        return false;
    for (at++; at < text.n - 2; at++) {
        char c = text.p[at], next = text.p[at + 1];
        bool escape = c == '\\' && next != '\0' && strchr("n\\'", next) != NULL;
        buf_add_char(out, (char)(!escape ? c : next == 'n' ? '\n' : next));
        at += escape;
    }
    return true;
}

static bool add_string(struct buf *out, struct span string)
{
    struct buf scratch = {0};
    struct span text = span_trim(js_text(string, &scratch));
    if (!add_mcpo_message(out, text))
        buf_add(out, text);
    buf_free(&scratch);
    return text.n > 0;
}

/* FastAPI says which argument it refused in `loc`: ["body", "id"] becomes "body.id: ". */
static void add_location(struct buf *out, struct span location)
{
    const char *separator = "";
    for (struct js_walk w = js_elements(location); js_next(&w); separator = ".") {
        buf_add_string(out, separator);
        if (!add_string(out, w.value))
            buf_add(out, w.value);
    }
    if (*separator != '\0')
        buf_add_string(out, ": ");
}

static bool add_message(struct buf *out, struct span value, unsigned depth);

static bool add_each(struct buf *out, struct span array, unsigned depth)
{
    size_t start = out->n;
    for (struct js_walk w = js_elements(array); js_next(&w);) {
        size_t before = out->n;
        buf_add_string(out, before > start ? "; " : "");
        add_location(out, js_get(w.value, "loc"));
        if (!add_message(out, w.value, depth + 1))
            out->n = before;
    }
    return out->n > start;
}

/* Looks for a message where APIs put one. */
static bool add_message(struct buf *out, struct span value, unsigned depth)
{
    static const char *const names[] = {"error",  "message", "detail", "msg", "errors",
                                        "reason", "text",    "note",   "data"};
    if (js_type(value) == JS_STRING)
        return add_string(out, value);
    if (depth > MESSAGE_DEPTH_MAX)
        return false;
    if (js_type(value) == JS_ARRAY)
        return add_each(out, value, depth);
    for (size_t i = 0; i < COUNT(names); i++)
        if (add_message(out, js_get(value, names[i]), depth + 1))
            return true;
    for (struct js_walk w = js_members(value); depth == 0 && js_next(&w);)
        if (add_message(out, js_get(w.value, "error"), MESSAGE_DEPTH_MAX))
            return true;
    return false;
}

void failure_message(struct buf *out, const struct document *document)
{
    if (document->json.n == 0)
        buf_add(out, span_trim(document->text));
    else if (!add_message(out, document->json, 0) && document->json.n <= SEARCH_MAX)
        buf_add(out, document->json);
}

static int status_in(struct span value)
{
    int64_t number = 0;
    return js_to_int(value, &number) && number >= 400 && number <= 599 ? (int)number : 0;
}

/* A status that the JSON gives as a number, if it is one of those in code_patterns. */
static int code_in(struct span details)
{
    static const char *const names[] = {"code", "status", "status_code", "statusCode"};
    struct span holders[] = {js_get(details, "error"), details};
    for (size_t h = 0; h < COUNT(holders); h++) {
        for (size_t n = 0; n < COUNT(names); n++) {
            int code = status_in(js_get(holders[h], names[n]));
            for (size_t i = 0; i < COUNT(code_patterns); i++)
                if (code_patterns[i].code == code)
                    return code;
        }
    }
    return 0;
}

int failure_code(int status, struct span message, struct span details)
{
    if (status >= 400 && status <= 599 && status != 500)
        return status;
    int code = code_in(details);
    for (size_t i = 0; code == 0 && i < COUNT(code_patterns); i++)
        if (start_matches(&compiled_codes[i], message))
            code = code_patterns[i].code;
    return code != 0 ? code : status == 500 ? 500 : 502;
}

int failure_code_of_own_envelope(const struct document *document)
{
    const struct envelope_members *outcome = &document->outcome;
    if (!document_is_envelope(document) || outcome->data.n > 0 ||
        js_get(outcome->meta, "token_estimate").n == 0 ||
        js_type(js_get(outcome->error, "message")) != JS_STRING)
        return 0;
    for (struct js_walk w = js_members(outcome->error); js_next(&w);)
        if (!js_is(w.name, "code") && !js_is(w.name, "message") && !js_is(w.name, "details"))
            return 0;
    return status_in(js_get(outcome->error, "code"));
}
