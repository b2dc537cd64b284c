#include "normalize/schema.h"

#include <ctype.h>

#include "json/json.h"

/* References may form cycles and lattices, so one question may look at only so many schemas. */
enum { VISITS_MAX = 64 };

/* In the order of the bits. */
static const struct {
    const char *name, *phrase;
} type_words[] = {
    {"string", "a string"}, {"integer", "an integer"},
    {"number", "a number"}, {"boolean", "true or false"},
    {"array", "an array"},  {"object", "a JSON object"},
    {"null", "null"},
};

unsigned schema_type_of(struct span value)
{
    static const unsigned types[] = {
        [JS_NULL] = SCHEMA_NULL,     [JS_FALSE] = SCHEMA_BOOLEAN, [JS_TRUE] = SCHEMA_BOOLEAN,
        [JS_NUMBER] = SCHEMA_NUMBER, [JS_STRING] = SCHEMA_STRING, [JS_ARRAY] = SCHEMA_ARRAY,
        [JS_OBJECT] = SCHEMA_OBJECT,
    };
    unsigned type = types[js_type(value)];
    int64_t whole;
    if (type == SCHEMA_NUMBER &&
        (js_to_int(value, &whole) ||
         !(span_contains(value, ".") || span_contains(value, "e") || span_contains(value, "E"))))
        type |= SCHEMA_INTEGER;
    return type;
}

unsigned schema_type_named(struct span name)
{
    for (unsigned i = 0; i < COUNT(type_words); i++)
        if (js_is(name, type_words[i].name))
            return 1U << i;
    return 0;
}

void schema_describe_types(struct buf *out, unsigned types)
{
    const char *separator = "";
    for (unsigned i = 0; i < COUNT(type_words); i++) {
        if (types & 1U << i) {
            buf_printf(out, "%s%s", separator, type_words[i].phrase);
            separator = " or ";
        }
    }
}

/* As js_get(), for a name that is no C string. */
static struct span member_named(struct span object, struct span name)
{
    struct buf scratch = {0};
    struct js_walk w = js_members(object);
    while (js_next(&w) && !span_equal(js_text(w.name, &scratch), name))
        scratch.n = 0;
    buf_free(&scratch);
    return w.value;
}

/* One step of a JSON Pointer (RFC 6901). */
static struct span step_into(struct span value, struct span token)
{
    struct buf name = {0};
    for (size_t i = 0; i < token.n; i++) {
        if (token.p[i] == '~' && i + 1 < token.n)
            buf_add_char(&name, token.p[++i] == '1' ? '/' : '~');
        else
            buf_add_char(&name, token.p[i]);
    }
    struct span found = member_named(value, buf_span(&name));
    int64_t index;
    if (js_to_int(buf_span(&name), &index))
        for (struct js_walk w = js_elements(value); found.n == 0 && js_next(&w); index--)
            found = index == 0 ? w.value : SPAN_NONE;
    buf_free(&name);
    return found;
}

static struct span definition_anchored(struct span root, const char *anchor)
{
    struct js_walk w = js_members(js_get(root, "$defs"));
    while (js_next(&w))
        if (js_is(js_get(w.value, "$anchor"), anchor))
            return w.value;
    return SPAN_NONE;
}

/* libcurl could do this, but the C library that holds this file does not link it. */
static void decode_fragment(struct buf *out, struct span text)
{
    for (const char *p = text.p, *end = p + text.n; p < end; p++) {
        bool is_escape = *p == '%' && end - p > 2 && isxdigit((unsigned char)p[1]) &&
                         isxdigit((unsigned char)p[2]);
        buf_add_char(out, (char)(is_escape ? strtol((char[]){p[1], p[2], 0}, NULL, 16) : *p));
        p += is_escape ? 2 : 0;
    }
}

struct span schema_resolve(struct span root, struct span reference)
{
    struct buf scratch = {0}, fragment = {0};
    struct span text = js_text(reference, &scratch), found = SPAN_NONE;
    if (span_starts(text, "#")) {
        decode_fragment(&fragment, span_after(text, 1));
        struct span pointer = buf_span(&fragment);
        if (span_cut(&pointer, '/').n > 0)
            found = definition_anchored(root, buf_string(&fragment));
        else
            for (found = root; pointer.n > 0;)
                found = step_into(found, span_cut(&pointer, '/'));
    }
    buf_free(&scratch);
    buf_free(&fragment);
    return found;
}

struct search {
    struct span root, name;
    unsigned visits;
    struct argument found;
};

typedef void visitor(struct search *search, struct span keyword, struct span value);

/* Visits the keywords of a schema, and of each that it refers to or offers as an alternative. */
static void each_keyword(struct search *search, struct span schema, visitor *visit)
{
    if (++search->visits > VISITS_MAX)
        return;
    for (struct js_walk w = js_members(schema); js_next(&w);) {
        if (js_is(w.name, "$ref"))
            each_keyword(search, schema_resolve(search->root, w.value), visit);
        else if (js_is(w.name, "anyOf") || js_is(w.name, "oneOf") || js_is(w.name, "allOf"))
            for (struct js_walk branch = js_elements(w.value); js_next(&branch);)
                each_keyword(search, branch.value, visit);
        else
            visit(search, w.name, w.value);
    }
}

static unsigned types_in(struct span keyword, struct span value)
{
    unsigned types = 0;
    if (js_is(keyword, "type")) {
        types = schema_type_named(value);
        for (struct js_walk w = js_elements(value); js_next(&w);)
            types |= schema_type_named(w.value);
    } else if (js_is(keyword, "enum")) {
        for (struct js_walk w = js_elements(value); js_next(&w);)
            types |= schema_type_of(w.value);
    } else if (js_is(keyword, "const")) {
        types = schema_type_of(value);
    } else if (js_is(keyword, "nullable") && js_type(value) == JS_TRUE) {
        types = SCHEMA_NULL;
    }
    return types;
}

static void visit_item(struct search *search, struct span keyword, struct span value)
{
    search->found.item_types |= types_in(keyword, value);
}

static void visit_argument(struct search *search, struct span keyword, struct span value)
{
    search->found.types |= types_in(keyword, value);
    if (js_is(keyword, "items") || js_is(keyword, "prefixItems")) {
        each_keyword(search, value, visit_item);
        for (struct js_walk w = js_elements(value); js_next(&w);)
            each_keyword(search, w.value, visit_item);
    }
}

static void visit_properties(struct search *search, struct span keyword, struct span value)
{
    struct span property =
        js_is(keyword, "properties") ? member_named(value, search->name) : SPAN_NONE;
    search->found.declared |= property.n > 0;
    if (property.n > 0)
        each_keyword(search, property, visit_argument);
}

struct argument schema_argument(struct span root, struct span name)
{
    struct search search = {root, name};
    each_keyword(&search, root, visit_properties);
    if (!search.found.declared)
        each_keyword(&search, js_get(root, "additionalProperties"), visit_argument);
    return search.found;
}
