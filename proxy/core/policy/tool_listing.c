#include "proxy/core/policy/tool_listing.h"

#include <ctype.h>

#include "json/json.h"

#define REFRESH_PROPERTY                                                                           \
    "\"" REFRESH_ARGUMENT "\":{\"type\":\"boolean\",\"description\":\"Skip the cache\"}"

enum { SCHEMA_DEPTH_MAX = 32 }; /* a deeper schema is listed as it is */

/* Descriptions */

static size_t indent_of(struct span line)
{
    size_t n = 0;
    while (n < line.n && line.p[n] == ' ')
        n++;
    return n;
}

/* A docstring opens with a line break, or ends with the indentation of its closing quotes. In any
 * other text, an indented line may be a nested list or code. */
static bool is_docstring(struct span text)
{
    struct span open = text;
    while (span_ends(open, " "))
        open.n--;
    return span_starts(text, "\n") || (open.n < text.n && span_ends(open, "\n"));
}

/* Writes a docstring less the indentation that its lines share, and the blank lines around it. */
static void write_description(struct buf *out, struct span string)
{
    struct buf scratch = {0}, dedented = {0};
    struct span text = js_text(string, &scratch), rest = text;
    if (!is_docstring(text)) {
        buf_add(out, string);
        buf_free(&scratch);
        return;
    }
    buf_add(&dedented, span_trim(span_cut(&rest, '\n')));
    size_t shared = SIZE_MAX;
    for (struct span lines = rest; lines.n > 0;) {
        struct span line = span_cut(&lines, '\n');
        if ((span_trim(line).n > 0 || (lines.n == 0 && line.n > 0 && dedented.n > 0)) &&
            indent_of(line) < shared)
            shared = indent_of(line);
    }
    while (span_trim(rest).n > 0) {
        struct span line = span_cut(&rest, '\n');
        buf_add_bytes(&dedented, "\n", dedented.n > 0);
        if (span_trim(line).n > 0)
            buf_add(&dedented, span_after(line, shared));
    }
    js_quote(out, buf_span(&dedented));
    buf_free(&scratch);
    buf_free(&dedented);
}

/* Schemas */

static struct span skip_separators(struct span s)
{
    while (s.n > 0 && (s.p[0] == ' ' || s.p[0] == '_' || s.p[0] == '-'))
        s = span_after(s, 1);
    return s;
}

/* "Token Id" repeats `token_id`. Both are JSON strings. */
static bool repeats_name(struct span title, struct span name)
{
    for (;; title = span_after(title, 1), name = span_after(name, 1)) {
        title = skip_separators(title);
        name = skip_separators(name);
        if (title.n == 0 || name.n == 0)
            return title.n == name.n;
        if (tolower((unsigned char)title.p[0]) != tolower((unsigned char)name.p[0]))
            return false;
    }
}

/* The name that the Python SDK makes up for a function's arguments. */
static bool is_generated_title(struct span title)
{
    return span_ends(title, "Arguments\"") && !span_contains(title, " ");
}

enum keyword_kind { HOLDS_VALUE, HOLDS_SCHEMAS, HOLDS_NAMED_SCHEMAS };

static enum keyword_kind kind_of(struct span keyword)
{
    static const char *const named[] = {"properties", "$defs", "definitions", "patternProperties"};
    static const char *const plain[] = {"items", "anyOf",         "oneOf",
                                        "allOf", "propertyNames", "additionalProperties",
                                        "not",   "prefixItems"};
    if (js_is_among(keyword, named, COUNT(named)))
        return HOLDS_NAMED_SCHEMAS;
    return js_is_among(keyword, plain, COUNT(plain)) ? HOLDS_SCHEMAS : HOLDS_VALUE;
}

/* Whether draft 7 and 2020-12 read the schema alike, so that it need not say which it follows. */
static bool is_portable(struct span schema, unsigned depth)
{
    static const char *const values[] = {
        "type",      "description", "required",         "title",           "default",  "enum",
        "const",     "format",      "pattern",          "minimum",         "maximum",  "minLength",
        "maxLength", "minItems",    "maxItems",         "uniqueItems",     "examples", "multipleOf",
        "$schema",   "$comment",    "exclusiveMinimum", "exclusiveMaximum"};
    if (depth > SCHEMA_DEPTH_MAX)
        return false;
    for (struct js_walk w = js_members(schema); js_next(&w);) {
        enum keyword_kind kind = kind_of(w.name);
        bool is_list = js_type(w.value) == JS_ARRAY;
        if (kind == HOLDS_VALUE
                ? !js_is_among(w.name, values, COUNT(values))
                : js_is(w.name, "prefixItems") || (js_is(w.name, "items") && is_list))
            return false;
        if (kind == HOLDS_SCHEMAS && !is_list && !is_portable(w.value, depth + 1))
            return false;
        struct js_walk each = is_list ? js_elements(w.value) : js_members(w.value);
        while ((kind == HOLDS_NAMED_SCHEMAS || (kind == HOLDS_SCHEMAS && is_list)) &&
               js_next(&each))
            if (!is_portable(each.value, depth + 1))
                return false;
    }
    return true;
}

/* Where a schema stands in the tool's inputSchema. */
struct place {
    bool trims;
    bool adds_refresh; /* it describes the arguments as a whole, which gain REFRESH_ARGUMENT */
    struct span name;  /* of the property or definition that it describes, or absent */
    unsigned depth;
};

static bool says_nothing(struct span schema, const struct js_walk *w, struct place place)
{
    static const char *const dialects[] = {"http://json-schema.org/draft-07/schema#",
                                           "https://json-schema.org/draft/2020-12/schema"};
    if (js_is(w->name, "title") && js_type(w->value) == JS_STRING)
        return place.depth == 0 ? is_generated_title(w->value) : repeats_name(w->value, place.name);
    if (js_is(w->name, "required"))
        return js_type(w->value) == JS_ARRAY && js_is_empty(w->value);
    return place.depth == 0 && js_is(w->name, "$schema") &&
           js_is_among(w->value, dialects, COUNT(dialects)) && is_portable(schema, 0);
}

static void add_name(struct buf *out, struct span name)
{
    js_comma(out);
    buf_add(out, name);
    buf_add_char(out, ':');
}

static void write_schema(struct buf *out, struct span schema, struct place place);

/* Whether `ref` is "#/$defs/NAME" or the like, for the keyword and the name given as JSON. */
static bool refers_to(struct span ref, struct span keyword, struct span name)
{
    char *path =
        xformat("#/%.*s/%.*s", (int)keyword.n - 2, keyword.p + 1, (int)name.n - 2, name.p + 1);
    bool refers = js_is(ref, path);
    free(path);
    return refers;
}

/* Writes the value of one keyword of `schema`. */
static void write_keyword(struct buf *out, struct span schema, const struct js_walk *w,
                          struct place place)
{
    enum keyword_kind kind = kind_of(w->name);
    struct place inner = {place.trims, .depth = place.depth + 1};
    if (kind == HOLDS_NAMED_SCHEMAS && js_type(w->value) == JS_OBJECT) {
        struct span ref = place.adds_refresh ? js_get(schema, "$ref") : SPAN_NONE;
        buf_add_char(out, '{');
        for (struct js_walk each = js_members(w->value); js_next(&each);) {
            inner.name = each.name;
            inner.adds_refresh = ref.n > 0 && refers_to(ref, w->name, each.name);
            add_name(out, each.name);
            write_schema(out, each.value, inner);
        }
        if (place.adds_refresh && js_is(w->name, "properties")) {
            js_comma(out);
            buf_add_string(out, REFRESH_PROPERTY);
        }
        buf_add_char(out, '}');
    } else if (kind == HOLDS_SCHEMAS && js_type(w->value) == JS_ARRAY) {
        inner.adds_refresh =
            place.adds_refresh && span_ends(w->name, "Of\""); /* each may be closed */
        buf_add_char(out, '[');
        for (struct js_walk each = js_elements(w->value); js_next(&each);) {
            js_comma(out);
            write_schema(out, each.value, inner);
        }
        buf_add_char(out, ']');
    } else if (place.adds_refresh && js_is(w->name, "propertyNames")) {
        buf_printf(out, "{\"anyOf\":[%.*s,{\"const\":\"" REFRESH_ARGUMENT "\"}]}",
                   SPAN_ARG(w->value));
    } else if (kind == HOLDS_SCHEMAS) {
        write_schema(out, w->value, inner);
    } else if (place.trims && js_is(w->name, "description")) {
        write_description(out, w->value);
    } else {
        buf_add(out, w->value);
    }
}

static void write_schema(struct buf *out, struct span schema, struct place place)
{
    if (js_type(schema) != JS_OBJECT || place.depth > SCHEMA_DEPTH_MAX ||
        !(place.trims || place.adds_refresh)) {
        buf_add(out, schema);
        return;
    }
    buf_add_char(out, '{');
    for (struct js_walk w = js_members(schema); js_next(&w);) {
        if (!place.trims || !says_nothing(schema, &w, place)) {
            add_name(out, w.name);
            write_keyword(out, schema, &w, place);
        }
    }
    if (place.adds_refresh && js_get(schema, "properties").n == 0)
        js_add_member(out, "properties", SPAN("{" REFRESH_PROPERTY "}"));
    buf_add_char(out, '}');
}

/* Tools */

bool listing_options_equal(const struct listing_options *a, const struct listing_options *b)
{
    return a->trims == b->trims && a->adds_refresh == b->adds_refresh &&
           span_equal(a->output_schema, b->output_schema) &&
           span_equal(span_of(a->description), span_of(b->description));
}

void tool_listing_write(struct buf *out, struct span tool, const struct listing_options *options)
{
    buf_add_char(out, '{');
    for (struct js_walk w = js_members(tool); js_next(&w);) {
        bool is_description = js_is(w.name, "description");
        if ((is_description && options->description != NULL) ||
            (js_is(w.name, "outputSchema") && options->output_schema.n == 0))
            continue;
        add_name(out, w.name);
        if (js_is(w.name, "inputSchema"))
            write_schema(out, w.value, (struct place){options->trims, options->adds_refresh});
        else if (js_is(w.name, "outputSchema"))
            buf_add(out, options->output_schema);
        else if (is_description && options->trims)
            write_description(out, w.value);
        else
            buf_add(out, w.value);
    }
    if (options->description != NULL) {
        add_name(out, SPAN("\"description\""));
        js_quote(out, span_of(options->description));
    }
    buf_add_char(out, '}');
}
