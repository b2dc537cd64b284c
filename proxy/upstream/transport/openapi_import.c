#include "proxy/upstream/transport/openapi_import.h"

#include "base/table.h"
#include "proxy/rpc/message.h"

#define SCHEMAS "#/components/schemas/"

/* A member of components/schemas. */
struct model {
    struct table_node node;
    struct span name, schema;
    size_t needed_by;   /* the last tool whose $defs has it, counted from 1 */
    struct model *next; /* that waits to be written there */
};

struct reader {
    struct model *models;
    size_t model_count;
    struct table by_name;
    size_t tool;
    struct model *waiting;
    struct buf scratch;
};

/* OpenAPI keeps the names of components to characters that need no escape. */
static void index_models(struct reader *reader, struct span schemas)
{
    size_t count = 0;
    for (struct js_walk w = js_members(schemas); js_next(&w);)
        count++;
    reader->models = xcalloc(count + 1, sizeof *reader->models);
    for (struct js_walk w = js_members(schemas); js_next(&w);) {
        struct model *model = &reader->models[reader->model_count++];
        *model = (struct model){.name = w.name, .schema = w.value};
        table_add(&reader->by_name, &model->node, (struct span){w.name.p + 1, w.name.n - 2});
    }
}

/* What follows SCHEMAS in a reference, as plain text; absent for any other value. */
static struct span pointer_in(struct reader *reader, struct span reference)
{
    struct span text = js_text(reference, &reader->scratch);
    return span_starts(text, SCHEMAS) ? span_after(text, strlen(SCHEMAS)) : SPAN_NONE;
}

static struct model *model_named(const struct reader *reader, struct span name)
{
    struct table_node *node = table_find(&reader->by_name, name);
    return node != NULL ? CONTAINER_OF(node, struct model, node) : NULL;
}

/* A reference that leads nowhere would spoil the whole schema, so it becomes a comment. */
static void add_reference(struct buf *out, struct reader *reader, struct span reference)
{
    struct span pointer = pointer_in(reader, reference), rest = pointer;
    struct model *model = pointer.n > 0 ? model_named(reader, span_cut(&rest, '/')) : NULL;
    if (model == NULL) {
        buf_add_string(out, pointer.n > 0 ? "\"$comment\":" : "\"$ref\":");
        buf_add(out, reference);
        return;
    }
    buf_add_string(out, "\"$ref\":\"#/$defs/");
    js_escape(out, pointer);
    buf_add_char(out, '"');
    if (model->needed_by != reader->tool) {
        model->needed_by = reader->tool;
        model->next = reader->waiting;
        reader->waiting = model;
    }
}

/* Copies compact JSON, string by string, with its references pointed at $defs. */
static void add_moved(struct buf *out, struct reader *reader, struct span json)
{
    const char *p = json.p, *end = p + json.n, *quote;
    while ((quote = memchr(p, '"', (size_t)(end - p))) != NULL) {
        buf_add(out, span_between(p, quote));
        p = js_skip(quote, end);
        if (!span_starts(span_between(quote, end), "\"$ref\":\"")) {
            buf_add(out, span_between(quote, p));
            continue;
        }
        const char *value = p + 1;
        p = js_skip(value, end);
        add_reference(out, reader, span_between(value, p));
    }
    buf_add(out, span_between(p, end));
}

static void add_moved_member(struct buf *out, struct reader *reader, struct span name,
                             struct span value)
{
    js_comma(out);
    add_moved(out, reader, span_between(name.p, value.p + value.n));
}

static void add_definitions(struct buf *out, struct reader *reader, struct span own)
{
    if (reader->waiting == NULL && js_is_empty(own))
        return;
    js_add_member(out, "$defs", SPAN("{"));
    for (struct js_walk w = js_members(own); js_next(&w);)
        add_moved_member(out, reader, w.name, w.value);
    while (reader->waiting != NULL) {
        struct model *model = reader->waiting;
        reader->waiting = model->next;
        add_moved_member(out, reader, model->name, model->schema);
    }
    buf_add_char(out, '}');
}

/* Clients look for the properties at the top, so a reference there is replaced by its target. */
static void add_input_schema(struct buf *out, struct reader *reader, struct span operation)
{
    struct span content = js_get(js_get(operation, "requestBody"), "content");
    struct span schema = js_get(js_get(content, "application/json"), "schema");
    const struct model *model = model_named(reader, pointer_in(reader, js_get(schema, "$ref")));
    if (model != NULL)
        schema = model->schema;

    reader->tool++;
    js_add_member(out, "inputSchema", SPAN("{\"type\":\"object\""));
    if (js_get(schema, "properties").n == 0)
        js_add_member(out, "properties", SPAN("{}"));
    for (struct js_walk w = js_members(schema); js_next(&w);)
        if (!js_is(w.name, "type") && !js_is(w.name, "$defs"))
            add_moved_member(out, reader, w.name, w.value);
    add_definitions(out, reader, js_get(schema, "$defs"));
    buf_add_char(out, '}');
}

static struct span string_in(struct span object, const char *name)
{
    struct span value = js_get(object, name);
    return js_type(value) == JS_STRING ? value : SPAN_NONE;
}

/* Not a template, and with no segment by which it could leave the bridge's prefix. */
static bool is_plain_path(struct span path)
{
    if (!span_starts(path, "/") || span_is(path, "/") || span_contains(path, "{") ||
        memchr(path.p, '\0', path.n) != NULL)
        return false;
    while (path.n > 0) {
        struct span segment = span_cut(&path, '/');
        if (span_is(segment, ".") || span_is(segment, ".."))
            return false;
    }
    return true;
}

/* The path without its outer slashes; clients refuse one within a name, so that becomes "_". */
static char *name_of(struct span path)
{
    path.n -= span_ends(path, "/");
    char *name = span_dup(span_after(path, 1));
    for (char *slash = name; (slash = strchr(slash, '/')) != NULL;)
        *slash = '_';
    return name;
}

static void add_tool(struct operations *operations, struct reader *reader, struct span path_json,
                     struct span operation)
{
    struct span path = js_text(path_json, &reader->scratch);
    if (js_type(operation) != JS_OBJECT || !is_plain_path(path))
        return;
    char *name = name_of(path);
    if (strings_contain(&operations->names, name)) {
        free(name);
        return;
    }
    strings_add(&operations->names, name);
    operations->secured += !js_is_empty(js_get(operation, "security"));
    strings_add(&operations->paths, span_dup(path));

    struct buf *out = &operations->tools;
    struct span description = string_in(operation, "description");
    js_comma(out);
    buf_add_string(out, "{\"name\":");
    js_quote(out, span_of(name));
    js_add_member(out, "description",
                  description.n > 0 ? description : string_in(operation, "summary"));
    add_input_schema(out, reader, operation);
    buf_add_char(out, '}');
}

static void describe(struct buf *out, struct span info)
{
    struct span title = string_in(info, "title"), version = string_in(info, "version");
    buf_add_string(out, "{\"supportedVersions\":[\"" MCP_MODERN "\"],"
                        "\"capabilities\":{\"tools\":{\"listChanged\":true}}");
    js_add_member(out, "instructions", string_in(info, "description"));
    buf_add_string(out, ",\"_meta\":{\"" META_SERVER_INFO "\":{");
    js_add_member(out, "name", title.n > 0 ? title : SPAN("\"REST bridge\""));
    js_add_member(out, "version", version.n > 0 ? version : SPAN("\"\""));
    buf_add_string(out, "}}}");
}

/* The root of `mcpo --config` links to each of its servers as [NAME](/NAME/docs). */
static void add_linked_servers(struct buf *out, struct span description)
{
    while (description.n > 0) {
        span_cut(&description, '(');
        struct span target = span_cut(&description, ')');
        if (target.n > strlen("/docs") && target.p[0] == '/' && span_ends(target, "/docs"))
            buf_printf(out, "%s%.*s", out->n > 0 ? ", " : "", (int)(target.n - strlen("/docs")),
                       target.p);
    }
}

static void explain_no_tools(struct buf *out, struct span info, struct buf *scratch)
{
    struct buf servers = {0};
    add_linked_servers(&servers, js_text(js_get(info, "description"), scratch));
    buf_add_string(out,
                   "the upstream's openapi.json has no POST operation, so there are no tools; ");
    if (servers.n > 0)
        buf_printf(out, "this is the root of mcpo --config, so add one of these to url: %s",
                   buf_string(&servers));
    else
        buf_add_string(out, "with mcpo --config, url has to end in the name of a server, and that "
                            "server has to have started");
    buf_free(&servers);
}

static void read_document(struct operations *operations, struct span document, size_t limit)
{
    struct reader reader = {0};
    index_models(&reader, js_get(js_get(document, "components"), "schemas"));
    describe(&operations->discovery, js_get(document, "info"));
    buf_add_string(&operations->tools, "{\"tools\":[");
    for (struct js_walk w = js_members(js_get(document, "paths"));
         operations->tools.n <= limit && js_next(&w);)
        add_tool(operations, &reader, w.name, js_get(w.value, "post"));
    buf_add_string(&operations->tools, "]}");
    if (operations->names.count == 0)
        explain_no_tools(&operations->hint, js_get(document, "info"), &reader.scratch);

    for (size_t i = 0; i < reader.model_count; i++)
        table_remove(&reader.by_name, &reader.models[i].node);
    table_free(&reader.by_name);
    free(reader.models);
    buf_free(&reader.scratch);
}

bool operations_read(struct operations *operations, struct span text, size_t limit)
{
    *operations = (struct operations){0};
    struct buf compact = {0};
    js_parse(span_skip_bom(text), JS_LENIENT | JS_ANY_DEPTH, &compact);
    struct span document = buf_span(&compact);
    bool is_openapi = string_in(document, "openapi").n > 0;
    if (is_openapi)
        read_document(operations, document, limit);
    buf_free(&compact);
    if (is_openapi && operations->tools.n <= limit)
        return true;
    operations_free(operations);
    return false;
}

const char *operations_path(const struct operations *operations, struct span name)
{
    for (size_t i = 0; i < operations->names.count; i++)
        if (js_is(name, operations->names.items[i]))
            return operations->paths.items[i];
    return NULL;
}

void operations_free(struct operations *operations)
{
    buf_free(&operations->discovery);
    buf_free(&operations->tools);
    buf_free(&operations->hint);
    strings_free(&operations->names);
    strings_free(&operations->paths);
}
