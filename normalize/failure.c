#include "normalize/failure.h"

#include "normalize/pattern.h"
#include "json/json.h"

#define MESSAGE_DEPTH_MAX 3
#define JSON_MESSAGE_MAX 4096 /* JSON without a message is its own message, up to this size */

/* Matches a number only where the words around it make it a status: "HTTP 404", not "block 404". */
#define NAMED(code, phrase)                                                                        \
    "(?i)(?:(?:\\A|\\b(?:http(?:/[\\d.]+)?|status|code|status_?code|error|response|returned|"      \
    "responded|answered|replied|received|got|said|with)\\b)[\\s:='\"(\\[/]*" #code                 \
    "\\b(?![.,-]\\d)|\\(" #code "\\)|\\b" #code "\\W{1,3}(?:" phrase "|client error|error\\b))"

/* The first that matches gives the code. */
static struct {
    int code;
    struct builtin_pattern pattern;
} code_patterns[] = {
    {400, {"(?i)validation errors? for (?:\\w*Arguments\\b|call\\[)|input validation error"}},
    /* A path follows these, and may itself hold any of the words below. */
    {404, {"\\A[^/]*\\b(?:ENOENT|FileNotFoundError|(?i:no such file))\\b"}},
    {403, {"\\A[^/\\d]*\\b(?:EACCES|EPERM|PermissionError|(?i:(?:access|permission) denied))\\b"}},
    {404, {NAMED(404, "not found")}},
    {429, {NAMED(429, "too many|rate limit")}},
    {410, {NAMED(410, "gone")}},
    {422, {NAMED(422, "unprocessable")}},
    {400, {NAMED(400, "bad request")}},
    {404, {"(?i)\\b(?:unknown|no such) tool\\b"}},
    {400,
     {"(?i)\\binvalid (?:request |tool )?(?:argument|param|input\\b)|is a required property"
      "|\\bmissing (?:required )?(?:argument|param|field)"
      "|\\b(?:id|argument|parameter|field)\\b(?: \\S+)? is required"}},
    {403,
     {"(?i)\\b(?:access|permission) ?(?:is |was )?denied|\\b(?:EACCES|EPERM)\\b|operation not "
      "permitted"}},
    {404,
     {"(?i)\\b(?:not[ _]found|ENOENT|no such file|(?:file|directory|path) does not exist)\\b"}},
    {429, {"(?i)\\btoo many requests\\b"}},
    {403, {NAMED(403, "forbidden")}},
    {504, {"(?i)\\btimed out\\b|timeout(?:error|exception)?\\b(?!\\s*=)"}},
    {503, {"(?i)\\bunavailable\\b"}},
};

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
    else if (!add_message(out, document->json, 0) && document->json.n <= JSON_MESSAGE_MAX)
        buf_add(out, document->json);
}

/* A status that the JSON gives as a number. 401 and 407 would ask our own caller to sign in. */
static int code_in(struct span details)
{
    struct span holders[] = {js_get(details, "error"), details};
    for (size_t h = 0; h < COUNT(holders); h++) {
        for (struct js_walk w = js_members(holders[h]); js_next(&w);) {
            int code = error_status_of(w.name, w.value);
            if (code != 0 && code != 401 && code != 407)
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
    for (size_t i = 0; (code == 0 || code == 500) && i < COUNT(code_patterns); i++)
        if (builtin_matches(&code_patterns[i].pattern, message))
            code = code_patterns[i].code;
    return code != 0 ? code : status == 500 ? 500 : 502;
}

int failure_code_of_own_envelope(const struct document *document)
{
    const struct marks *marks = &document->marks;
    if (!document_is_envelope(document) || marks->data.n > 0 ||
        js_get(marks->meta, "token_estimate").n == 0 ||
        js_type(js_get(marks->error, "message")) != JS_STRING)
        return 0;
    for (struct js_walk w = js_members(marks->error); js_next(&w);)
        if (!js_is(w.name, "code") && !js_is(w.name, "message") && !js_is(w.name, "details"))
            return 0;
    struct span code = js_get(marks->error, "code");
    return js_type(code) == JS_NUMBER ? error_status_of(SPAN("\"code\""), code) : 0;
}
