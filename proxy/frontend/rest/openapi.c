#include "proxy/frontend/rest/openapi.h"

#include "config/rule.h"
#include "proxy/core/listing.h"
#include "proxy/frontend/common.h"
#include "proxy/frontend/paths.h"
#include "proxy/frontend/rest/components.h"
#include "proxy/frontend/rest/rest.h"
#include "json/json.h"

#define ENVELOPE "Envelope"
#define COMPACT_ENVELOPE "CompactEnvelope"

#define JSON_OF(name) "\"application/json\":{\"schema\":{\"$ref\":\"" COMPONENTS_PREFIX name "\"}}"
#define RESPONSES(content)                                                                         \
    "{\"200\":{\"description\":\"The answer, in `data`\",\"content\":{" content "}},"              \
    "\"default\":{\"description\":\"A failure, in `error`; the status is its `code`\","            \
    "\"content\":{" content "}}}"

#define PAGE_RESPONSES                                                                             \
    "{\"200\":{\"description\":\"A page, for the user to see\","                                   \
    "\"content\":{\"text/html\":{\"schema\":{\"type\":\"string\"}}}},"                             \
    "\"default\":{\"description\":\"A failure, in `error`; the status is its `code`\","            \
    "\"content\":{" JSON_OF(ENVELOPE) "}}}"

#define OPEN_WEBUI_RESPONSES                                                                       \
    "{\"200\":{\"description\":\"The answer or the failure as text, and any images as data: "      \
    "URIs\","                                                                                      \
    "\"content\":{\"application/json\":{\"schema\":"                                               \
    "{\"type\":[\"string\",\"array\"],\"items\":{\"type\":\"string\"}}}}}}"

extern const struct span envelope_schema; /* docs/envelope.schema.json */
extern const struct span compact_schema;  /* docs/envelope.compact.schema.json */

static const char *const responses[] = {
    [OUTPUT_JSON] = RESPONSES(JSON_OF(ENVELOPE)),
    [OUTPUT_COMPACT] = RESPONSES(JSON_OF(COMPACT_ENVELOPE)),
    [OUTPUT_MARKDOWN] = RESPONSES("\"text/markdown\":{\"schema\":{\"type\":\"string\"}}"),
};

/* A tool or page that has its operation. An upstream may list a name twice, but a document may not.
 */
struct operation {
    struct buf name;
    struct table_node node;
    SLIST_ENTRY(operation) link;
};

struct spec {
    struct buf *out;
    const struct config *config;
    bool for_open_webui;
    struct components components;
    SLIST_HEAD(, operation) operations;
    struct table by_name;
};

static struct span text_or(struct span value, struct span fallback)
{
    return js_type(value) == JS_STRING ? value : fallback;
}

/* Older Open WebUI fails on a request body without properties. A body is accepted all the same. */
static bool names_arguments(struct span schema)
{
    static const char *const keywords[] = {"properties",
                                           "patternProperties",
                                           "additionalProperties",
                                           "unevaluatedProperties",
                                           "propertyNames",
                                           "required",
                                           "allOf",
                                           "anyOf",
                                           "oneOf",
                                           "if"};
    for (size_t i = 0; i < COUNT(keywords); i++) {
        struct span value = js_get(schema, keywords[i]);
        bool is_container = js_type(value) == JS_OBJECT || js_type(value) == JS_ARRAY;
        if (is_container && !js_is_empty(value))
            return true;
    }
    return js_get(schema, "$ref").n > 0 ||
           js_type(js_get(schema, "additionalProperties")) == JS_TRUE;
}

static void write_request_body(struct spec *s, struct span name, struct span schema)
{
    if (!names_arguments(schema))
        return;
    buf_printf(s->out, ",\"requestBody\":{\"required\":%s,",
               js_is_empty(js_get(schema, "required")) ? "false" : "true");
    buf_add_string(s->out, "\"content\":{\"application/json\":{\"schema\":");
    components_write_schema(&s->components, s->out, name, schema);
    buf_add_string(s->out, "}}}");
}

static const char *responses_of(struct spec *s, struct span name)
{
    if (s->for_open_webui)
        return OPEN_WEBUI_RESPONSES;
    char *endpoint = span_dup(name);
    struct rule rule;
    rule_resolve(&rule, s->config, endpoint, false);
    enum output_format format = rule.rest_format;
    rule_free(&rule);
    free(endpoint);
    if (format == OUTPUT_COMPACT)
        components_add(&s->components, SPAN(COMPACT_ENVELOPE), span_trim(compact_schema));
    return responses[format];
}

static void write_operation(struct spec *s, struct span name, struct span tool)
{
    js_comma(s->out);
    buf_add_char(s->out, '"');
    route_write_path(s->out, s->config, name);
    buf_add_string(s->out, "\":{\"post\":{\"operationId\":");
    js_quote(s->out, name);
    js_add_member(s->out, "summary", text_or(js_get(tool, "title"), js_get(tool, "name")));
    js_add_member(s->out, "description", text_or(js_get(tool, "description"), SPAN_NONE));
    write_request_body(s, name, js_get(tool, "inputSchema"));
    js_add_member(s->out, "responses", span_of(responses_of(s, name)));
    buf_add_string(s->out, "}}");
}

/* False if the document already has an operation of that name, or no request could hold it. */
static bool take_name(struct spec *s, struct span name)
{
    if (name.n == 0 || name.n > HTTP_HEAD_MAX || table_find(&s->by_name, name) != NULL)
        return false;
    struct operation *operation = xcalloc(1, sizeof *operation);
    buf_add(&operation->name, name);
    table_add(&s->by_name, &operation->node, buf_span(&operation->name));
    SLIST_INSERT_HEAD(&s->operations, operation, link);
    return true;
}

static void add_tool(struct spec *s, struct span tool)
{
    struct buf scratch = {0};
    struct span name = js_text(js_get(tool, "name"), &scratch);
    if (take_name(s, name))
        write_operation(s, name, tool);
    buf_free(&scratch);
}

/* A page is listed only to those who are shown its endpoint. Its name needs no escapes. */
static void add_page(struct spec *s, const struct page_config *page, struct span tools)
{
    struct span tool = SPAN_NONE;
    for (struct js_walk w = js_elements(tools); tool.n == 0 && js_next(&w);)
        if (js_is(js_get(w.value, "name"), page->endpoint))
            tool = w.value;
    if (tool.n == 0 || !take_name(s, span_of(page->name)))
        return;
    js_comma(s->out);
    buf_printf(s->out,
               "\"/%s\":{\"post\":{\"operationId\":\"%s\",\"summary\":\"%s\",\"description\":",
               page->name, page->name, page->name);
    char *plain = xformat(
        "Shows the user the answer of %s as a page. Call that tool to read the answer yourself.",
        page->endpoint);
    js_quote(s->out, span_of(page->description != NULL ? page->description : plain));
    free(plain);
    write_request_body(s, span_of(page->endpoint), js_get(tool, "inputSchema"));
    buf_add_string(s->out, ",\"responses\":" PAGE_RESPONSES "}}");
}

static void spec_free(struct spec *s)
{
    for (struct operation *operation; (operation = SLIST_FIRST(&s->operations)) != NULL;) {
        SLIST_REMOVE_HEAD(&s->operations, link);
        table_remove(&s->by_name, &operation->node);
        buf_free(&operation->name);
        free(operation);
    }
    table_free(&s->by_name);
    components_free(&s->components);
}

void openapi_write(struct buf *out, const struct openapi_source *source)
{
    const struct config *config = source->config;
    struct spec s = {out, config, source->for_open_webui};
    components_init(&s.components);
    components_add(&s.components, SPAN(ENVELOPE), span_trim(envelope_schema));

    buf_add_string(out, "{\"openapi\":\"3.1.0\",\"info\":{\"title\":");
    js_quote(out, source->title);
    buf_add_string(out, ",\"description\":\"The tools of an MCP server, through ergo-mcp-proxy\","
                        "\"version\":\"" PROJECT_VERSION "\"}");
    if (source->prefix.n > 0) {
        buf_add_string(out, ",\"servers\":[{\"url\":");
        js_quote(out, source->prefix);
        buf_add_string(out, "}]");
    }
    buf_add_string(out, ",\"paths\":{");
    for (size_t i = 0; i < config->page_count; i++)
        add_page(&s, &config->pages[i], source->tools);
    for (struct js_walk w = js_elements(source->tools); js_next(&w);)
        add_tool(&s, w.value);
    buf_add_string(out, "},\"components\":{\"schemas\":");
    components_write(&s.components, out);
    if (config_needs_key(config))
        buf_add_string(out,
                       ",\"securitySchemes\":{\"key\":{\"type\":\"http\",\"scheme\":\"bearer\"}}"
                       "},\"security\":[{\"key\":[]}]}");
    else
        buf_add_string(out, "}}");
    spec_free(&s);
}

/* The route */

struct job {
    struct listing listing;
    struct core *core;
    struct exchange *x;
    bool for_open_webui;
    struct settings *settings; /* a reference, once the list has come */
    struct buf prefix, title, tools;
};

static void job_free(void *context)
{
    struct job *job = context;
    if (job->settings != NULL)
        settings_unref(job->settings);
    buf_free(&job->prefix);
    buf_free(&job->title);
    buf_free(&job->tools);
    free(job);
}

static void write_document(void *context, struct buf *out)
{
    struct job *job = context;
    openapi_write(out, &(struct openapi_source){job->settings->config, buf_span(&job->prefix),
                                                buf_span(&job->title), buf_span(&job->tools),
                                                job->for_open_webui});
}

static void refuse(struct job *job, const struct upstream_reply *failure)
{
    bool unanswered = failure->kind == REPLY_FAILURE;
    struct buf why = {0}, scratch = {0};
    buf_add_string(&why, "Cannot read the upstream's tool list: ");
    if (unanswered)
        buf_add(&why, failure->text);
    else if (failure->kind == REPLY_ERROR)
        buf_add(&why, js_text(js_get(failure->text, "message"), &scratch));
    if (failure->retry_after_s > 0)
        buf_printf(&job->x->headers, "Retry-After: %u\r\n", failure->retry_after_s);
    if (failure->challenge.n > 0)
        http_add_header(job->x, "WWW-Authenticate", failure->challenge);
    rest_refuse(job->core, job->x, unanswered ? failure->status : 502, buf_string(&why));
    buf_free(&why);
    buf_free(&scratch);
    job_free(job);
}

static void on_listed(struct listing *listing, struct span tools,
                      const struct upstream_reply *failure)
{
    struct job *job = CONTAINER_OF(listing, struct job, listing);
    if (failure != NULL) {
        refuse(job, failure);
        return;
    }
    const char *name = upstream_status(job->core->upstream).name;
    buf_add_string(&job->title, name[0] != '\0' ? name : "ergo-mcp-proxy");
    registry_present(&job->core->registry, client_of(job->x->credential), &job->tools, tools, true);
    job->settings = settings_ref(job->core->settings);
    http_add_header(job->x, "Cache-Control", SPAN("private, no-cache"));
    http_reply_later(job->x, TYPE_JSON, job->tools.n, write_document, job_free, job);
}

static void on_abort(void *context)
{
    struct job *job = context;
    listing_cancel(&job->listing);
    job_free(job);
}

void openapi_serve(struct core *core, struct exchange *x, bool for_open_webui)
{
    struct span prefix;
    if (!route_prefix(&prefix, core->settings->config, &x->request)) {
        rest_refuse(core, x, 400, BAD_PREFIX);
        return;
    }
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.listing = {ORIGIN_REST, on_listed}, core, x, for_open_webui};
    buf_add(&job->prefix, prefix);
    buf_add_string(&job->prefix, for_open_webui ? OPEN_WEBUI_PREFIX : "");
    x->on_abort = on_abort;
    x->context = job;
    struct buf identity = {0};
    frontend_write_identity(&identity, core, x);
    listing_start(&core->pipeline, &job->listing, buf_span(&identity));
    buf_free(&identity);
}
