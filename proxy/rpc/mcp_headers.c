#include "proxy/rpc/mcp_headers.h"

#include <ctype.h>
#include <sodium.h>

#include "json/json.h"

#define BASE64_OPENS "=?base64?"
#define BASE64_CLOSES "?="

/* Each level walks its part of the schema again, so depth has to be bounded. */
enum { NESTING_MAX = 32 };

struct span mcp_header_name(struct span method, struct span params)
{
    static const struct {
        const char *method, *member;
    } sources[] = {
        {"tools/call", "name"},  {"prompts/get", "name"},    {"resources/read", "uri"},
        {"tasks/get", "taskId"}, {"tasks/update", "taskId"}, {"tasks/cancel", "taskId"},
    };
    for (size_t i = 0; i < COUNT(sources); i++) {
        if (span_is(method, sources[i].method)) {
            struct span name = js_get(params, sources[i].member);
            return js_type(name) == JS_STRING ? name : SPAN_NONE;
        }
    }
    return SPAN_NONE;
}

static bool is_token(struct span text)
{
    for (size_t i = 0; i < text.n; i++) {
        unsigned char c = (unsigned char)text.p[i];
        if (!isalnum(c) && (c == '\0' || strchr("!#$%&'*+-.^_`|~", c) == NULL))
            return false;
    }
    return text.n > 0;
}

struct visitor {
    void (*visit)(void *context, struct span name, struct span value);
    void *context;
};

static void visit_properties(const struct visitor *visitor, struct span schema, struct span object,
                             unsigned depth)
{
    struct buf scratch = {0};
    for (struct js_walk w = js_members(js_get(schema, "properties")); js_next(&w);) {
        if (!span_contains(w.value, "x-mcp-header"))
            continue;
        scratch.n = 0;
        js_unquote(&scratch, w.name);
        struct span value = js_get(object, buf_string(&scratch));
        struct span name = js_text(js_get(w.value, "x-mcp-header"), &scratch);
        if (is_token(name))
            visitor->visit(visitor->context, name, js_type(value) == JS_NULL ? SPAN_NONE : value);
        if (depth < NESTING_MAX)
            visit_properties(visitor, w.value, value, depth + 1);
    }
    buf_free(&scratch);
}

void mcp_header_each_param(struct span input_schema, struct span arguments,
                           void (*visit)(void *context, struct span name, struct span value),
                           void *context)
{
    if (span_contains(input_schema, "x-mcp-header"))
        visit_properties(&(struct visitor){visit, context}, input_schema, arguments, 0);
}

static bool is_primitive(struct span type)
{
    return js_is(type, "string") || js_is(type, "integer") || js_is(type, "boolean");
}

/* A null argument is allowed, and has no header. */
static bool has_primitive_type(struct span property)
{
    struct span type = js_get(property, "type");
    bool has_one = is_primitive(type);
    for (struct js_walk w = js_elements(type); js_next(&w);) {
        if (!is_primitive(w.value) && !js_is(w.value, "null"))
            return false;
        has_one |= is_primitive(w.value);
    }
    return has_one;
}

/* `seen` holds the names so far, each between newlines. */
static const char *annotation_flaw(struct span property, struct span annotation, struct buf *seen)
{
    struct buf scratch = {0};
    struct span name = js_text(annotation, &scratch);
    char *line = xformat("\n%.*s\n", SPAN_ARG(name));
    const char *flaw = NULL;
    if (!is_token(name))
        flaw = "is no header name";
    else if (!has_primitive_type(property))
        flaw = "is not on a string, an integer or a boolean";
    else if (strcasestr(buf_string(seen), line) != NULL)
        flaw = "repeats another";
    buf_add_string(seen, line);
    free(line);
    buf_free(&scratch);
    return flaw;
}

/* `is_reachable` says that nothing but `properties` leads from the root to this schema. */
static const char *schema_flaw(struct span schema, bool is_reachable, unsigned depth,
                               struct buf *seen)
{
    static const char *const maps[] = {"properties", "patternProperties", "dependentSchemas",
                                       "$defs", "definitions"};
    static const char *const values[] = {"const", "default", "enum", "examples"};
    if (depth > NESTING_MAX || !span_contains(schema, "x-mcp-header"))
        return NULL;
    const char *flaw = NULL;
    for (struct js_walk w = js_elements(schema); flaw == NULL && js_next(&w);)
        flaw = schema_flaw(w.value, false, depth + 1, seen);
    for (struct js_walk w = js_members(schema); flaw == NULL && js_next(&w);) {
        if (js_is(w.name, "x-mcp-header")) {
            flaw = is_reachable && depth > 0 ? annotation_flaw(schema, w.value, seen)
                                             : "is not on a plain property";
        } else if (js_is_among(w.name, maps, COUNT(maps))) {
            bool stays_reachable = is_reachable && js_is(w.name, "properties");
            for (struct js_walk each = js_members(w.value); flaw == NULL && js_next(&each);)
                flaw = schema_flaw(each.value, stays_reachable, depth + 1, seen);
        } else if (!js_is_among(w.name, values, COUNT(values))) {
            flaw = schema_flaw(w.value, false, depth + 1, seen);
        }
    }
    return flaw;
}

const char *mcp_header_schema_flaw(struct span input_schema)
{
    struct buf seen = {0};
    const char *flaw = schema_flaw(input_schema, true, 0, &seen);
    buf_free(&seen);
    return flaw;
}

static bool is_encoded(struct span text)
{
    return span_starts(text, BASE64_OPENS) &&
           span_ends(span_after(text, strlen(BASE64_OPENS)), BASE64_CLOSES);
}

static bool is_field_value(struct span text)
{
    for (size_t i = 0; i < text.n; i++) {
        unsigned char c = (unsigned char)text.p[i];
        if ((c < ' ' && c != '\t') || c > '~')
            return false;
    }
    return span_trim(text).n == text.n;
}

void mcp_header_encode(struct buf *out, struct span value)
{
    int64_t number;
    if (js_to_int(value, &number)) {
        buf_printf(out, "%lld", (long long)number);
        return;
    }
    struct buf scratch = {0};
    struct span text = js_type(value) == JS_STRING ? js_text(value, &scratch) : value;
    if (is_field_value(text) && !is_encoded(text)) {
        buf_add(out, text);
    } else {
        size_t size = sodium_base64_encoded_len(text.n, sodium_base64_VARIANT_ORIGINAL);
        buf_add_string(out, BASE64_OPENS);
        sodium_bin2base64(buf_room(out, size), size, (const uint8_t *)text.p, text.n,
                          sodium_base64_VARIANT_ORIGINAL);
        out->n += size - 1;
        buf_add_string(out, BASE64_CLOSES);
    }
    buf_free(&scratch);
}

static bool decode(struct buf *out, struct span header)
{
    struct span digits = span_after(header, strlen(BASE64_OPENS));
    digits.n -= strlen(BASE64_CLOSES);
    return sodium_base642bin((uint8_t *)buf_room(out, digits.n), digits.n, digits.p, digits.n, NULL,
                             &out->n, NULL, sodium_base64_VARIANT_ORIGINAL) == 0;
}

static bool says_the_same(struct span text, struct span value)
{
    int64_t a, b;
    if (js_to_int(value, &a))
        return js_to_int(js_parse(text, JS_STRICT, NULL).value, &b) && a == b;
    if (js_type(value) != JS_STRING)
        return value.n > 0 && span_equal(text, value);
    struct buf scratch = {0};
    bool same = span_equal(text, js_text(value, &scratch));
    buf_free(&scratch);
    return same;
}

bool mcp_header_matches(struct span header, struct span value)
{
    header = span_trim(header);
    if (!is_encoded(header))
        return is_field_value(header) && says_the_same(header, value);
    struct buf text = {0};
    bool matches = decode(&text, header) && says_the_same(buf_span(&text), value);
    buf_free(&text);
    return matches;
}
