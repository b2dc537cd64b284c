#include "proxy/frontend/rest/components.h"

#include <ctype.h>

#include "normalize/schema.h"
#include "json/json.h"

enum { DEPTH_MAX = 64, CHAIN_MAX = 32 };

/* The schema that references are resolved in. */
struct scope {
    struct components *components;
    struct span root;
    const char *owner;
};

struct component {
    struct buf name;
    char *owner;
    struct span root, schema;
    struct table_node by_name, by_address;
    TAILQ_ENTRY(component) link;
};

/* What a keyword holds. */
enum keyword_kind {
    DATA, /* anything, in which "$ref" is a name like any other */
    NOTHING_PORTABLE,
    DEFINITIONS,
    REFERENCE,
    SCHEMA,
    SCHEMA_LIST,
    SCHEMA_MAP,
    TYPES,
    TEXT,
    TEXT_LIST,
    LIST,
    NUMBER,
    SWITCH,
};

static const char *const keywords[] = {
    [NOTHING_PORTABLE] = "$id $schema $anchor $dynamicAnchor $dynamicRef $recursiveAnchor "
                         "$recursiveRef $vocabulary",
    [DEFINITIONS] = "$defs definitions",
    [REFERENCE] = "$ref",
    [SCHEMA] = "items additionalItems additionalProperties contains contentSchema if then else "
               "not propertyNames unevaluatedItems unevaluatedProperties",
    [SCHEMA_LIST] = "allOf anyOf oneOf prefixItems",
    [SCHEMA_MAP] = "properties patternProperties dependentSchemas",
    [TYPES] = "type",
    [TEXT] = "title description format pattern $comment contentEncoding contentMediaType",
    [TEXT_LIST] = "required",
    [LIST] = "enum examples",
    [NUMBER] = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength "
               "minItems maxItems minContains maxContains minProperties maxProperties",
    [SWITCH] = "uniqueItems deprecated readOnly writeOnly",
};

static enum keyword_kind kind_of(struct span keyword)
{
    struct buf scratch = {0};
    struct span name = js_text(keyword, &scratch);
    enum keyword_kind found = DATA;
    for (enum keyword_kind kind = DATA; kind < COUNT(keywords); kind++)
        for (struct span words = span_of(keywords[kind]); words.n > 0;)
            if (span_equal(span_cut(&words, ' '), name))
                found = kind;
    buf_free(&scratch);
    return found;
}

/* OpenAPI allows only letters, digits, ".", "-" and "_" in the name of a component. */
static void add_name_part(struct buf *name, struct span part)
{
    for (size_t i = 0; i < part.n; i++) {
        bool allowed = isalnum((unsigned char)part.p[i]) || part.p[i] == '-' || part.p[i] == '.';
        buf_add_char(name, (char)(allowed ? part.p[i] : '_'));
    }
}

/* A schema is identified by its address, so one that refers to itself is added once. */
static const struct component *component_for(const struct scope *scope, struct span schema,
                                             struct span label)
{
    struct components *components = scope->components;
    struct table_node *known =
        table_find(&components->by_address, (struct span){(char *)&schema.p, sizeof schema.p});
    if (known != NULL)
        return CONTAINER_OF(known, struct component, by_address);

    struct component *c = xmalloc(sizeof *c);
    *c = (struct component){.owner = xstrdup(scope->owner), .root = scope->root, .schema = schema};
    add_name_part(&c->name, span_of(scope->owner));
    if (label.n > 0)
        buf_add_char(&c->name, '.');
    add_name_part(&c->name, label);
    while (table_find(&components->by_name, buf_span(&c->name)) != NULL) {
        buf_add_char(&c->name, '_');
        buf_add_uint(&c->name, components->by_name.count);
    }
    table_add(&components->by_name, &c->by_name, buf_span(&c->name));
    table_add(&components->by_address, &c->by_address,
              (struct span){(char *)&c->schema.p, sizeof c->schema.p});
    TAILQ_INSERT_TAIL(&components->all, c, link);
    return c;
}

static bool is_boolean(struct span value)
{
    return js_type(value) == JS_TRUE || js_type(value) == JS_FALSE;
}

static bool is_schema(struct span value)
{
    return js_type(value) == JS_OBJECT || is_boolean(value);
}

static bool is_text(struct span value)
{
    return js_type(value) == JS_STRING;
}

static bool is_type_name(struct span value)
{
    return schema_type_named(value) != 0;
}

static bool is_list_of(struct span value, bool (*fits)(struct span))
{
    for (struct js_walk w = js_elements(value); js_next(&w);)
        if (!fits(w.value))
            return false;
    return js_type(value) == JS_ARRAY;
}

/* Not if it dangles, leaves the schema, or goes round in a circle of references alone. */
static bool leads_to_schema(struct span root, struct span reference)
{
    for (int i = 0; i < CHAIN_MAX; i++) {
        struct span target = schema_resolve(root, reference);
        reference = js_get(target, "$ref");
        if (reference.n == 0)
            return is_schema(target);
    }
    return false;
}

static bool is_kept(const struct scope *scope, enum keyword_kind kind, struct span value)
{
    switch (kind) {
    case DATA:
        return true;
    case NOTHING_PORTABLE:
    case DEFINITIONS:
        break;
    case REFERENCE:
        return leads_to_schema(scope->root, value);
    case SCHEMA:
        return is_schema(value);
    case SCHEMA_LIST:
        return js_type(value) == JS_ARRAY && !js_is_empty(value);
    case SCHEMA_MAP:
        return js_type(value) == JS_OBJECT;
    case TYPES:
        return is_type_name(value) || (is_list_of(value, is_type_name) && !js_is_empty(value));
    case TEXT:
        return is_text(value);
    case TEXT_LIST:
        return is_list_of(value, is_text);
    case LIST:
        return js_type(value) == JS_ARRAY;
    case NUMBER:
        return js_type(value) == JS_NUMBER;
    case SWITCH:
        return is_boolean(value);
    }
    return false;
}

static struct span without_quotes(struct span string)
{
    return (struct span){string.p + 1, string.n - 2};
}

static void write_reference(const struct scope *scope, struct buf *out, struct span reference)
{
    struct span rest = span_after(without_quotes(reference), 1), label = SPAN_NONE;
    while (rest.n > 0)
        label = span_cut(&rest, '/');
    const struct component *c = component_for(scope, schema_resolve(scope->root, reference), label);
    buf_printf(out, "\"" COMPONENTS_PREFIX "%.*s\"", SPAN_ARG(buf_span(&c->name)));
}

static void write_schema(const struct scope *scope, struct buf *out, struct span schema, int depth);

/* An array or object of schemas. */
static void write_schemas(const struct scope *scope, struct buf *out, struct span all, int depth)
{
    bool is_map = js_type(all) == JS_OBJECT;
    buf_add_char(out, is_map ? '{' : '[');
    for (struct js_walk w = js_items(all); js_next(&w);) {
        js_comma(out);
        if (is_map)
            buf_printf(out, "%.*s:", SPAN_ARG(w.name));
        write_schema(scope, out, w.value, depth);
    }
    buf_add_char(out, is_map ? '}' : ']');
}

static void write_keyword(const struct scope *scope, struct buf *out, struct span name,
                          struct span value, int depth)
{
    if (js_is(name, "items") && js_type(value) == JS_ARRAY)
        name = SPAN("\"prefixItems\""); /* a tuple, as the drafts before 2020-12 wrote it */
    enum keyword_kind kind = kind_of(name);
    if (kind == DEFINITIONS)
        for (struct js_walk w = js_members(value); js_next(&w);)
            component_for(scope, w.value, without_quotes(w.name));
    if (!is_kept(scope, kind, value))
        return;

    js_comma(out);
    buf_printf(out, "%.*s:", SPAN_ARG(name));
    if (kind == REFERENCE)
        write_reference(scope, out, value);
    else if (kind == SCHEMA && (!is_boolean(value) || js_is(name, "items")))
        write_schema(scope, out, value, depth + 1);
    else if (kind == SCHEMA_LIST || kind == SCHEMA_MAP)
        write_schemas(scope, out, value, depth + 1);
    else if (js_parse(value, JS_STRICT, out).error != JS_OK)
        buf_add_string(out, kind == LIST ? "[]" : "null"); /* too deep for a client's parser */
}

/* What is no schema, or lies too deep, becomes {}, which accepts anything. So does `true`, on which
 * Open WebUI fails in `properties` and `items`. */
static void write_schema(const struct scope *scope, struct buf *out, struct span schema, int depth)
{
    if (js_type(schema) == JS_FALSE) {
        buf_add(out, schema);
        return;
    }
    buf_add_char(out, '{');
    for (struct js_walk w = js_members(schema); depth < DEPTH_MAX && js_next(&w);)
        write_keyword(scope, out, w.name, w.value, depth);
    buf_add_char(out, '}');
}

void components_add(struct components *components, struct span name, struct span schema)
{
    char *owner = span_dup(name);
    component_for(&(struct scope){components, schema, owner}, schema, SPAN_NONE);
    free(owner);
}

void components_write_schema(struct components *components, struct buf *out, struct span owner,
                             struct span schema)
{
    char *name = span_dup(owner);
    write_schema(&(struct scope){components, schema, name}, out, schema, 0);
    free(name);
}

void components_write(struct components *components, struct buf *out)
{
    buf_add_char(out, '{');
    struct component *c;
    TAILQ_FOREACH (c, &components->all, link) { /* which grows as references are met */
        js_comma(out);
        js_quote(out, buf_span(&c->name));
        buf_add_char(out, ':');
        write_schema(&(struct scope){components, c->root, c->owner}, out, c->schema, 0);
    }
    buf_add_char(out, '}');
}

void components_init(struct components *components)
{
    *components = (struct components){0};
    TAILQ_INIT(&components->all);
}

void components_free(struct components *components)
{
    for (struct component *c = TAILQ_FIRST(&components->all), *next; c != NULL; c = next) {
        next = TAILQ_NEXT(c, link);
        table_remove(&components->by_name, &c->by_name);
        table_remove(&components->by_address, &c->by_address);
        buf_free(&c->name);
        free(c->owner);
        free(c);
    }
    table_free(&components->by_name);
    table_free(&components->by_address);
}
