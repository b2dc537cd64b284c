/* Turns an HTTP request into a call. */
#include "proxy/frontend/rest/rest.h"

#include "proxy/frontend/common.h"
#include "proxy/frontend/paths.h"
#include "proxy/frontend/rest/query_string.h"
#include "proxy/loop/work.h"
#include "json/json.h"

/* It lives until the reply is sent or the client has gone. */
struct rest_call {
    struct call call;
    struct exchange *x; /* NULL if the client left while the body was being parsed */
    struct core *core;
    struct blob *body;              /* a reference, or NULL */
    struct js_scan scan;            /* of the body */
    const struct page_config *page; /* NULL unless the path is a page's */
    struct settings *settings;      /* a reference, with `page` */
    struct query_string query;
    struct buf name, identity;
    struct buf arguments; /* only if the query has some: else the body is used in place */
    struct buf why;       /* of a refusal */
};

static void rest_call_free(struct rest_call *r)
{
    if (r->call.pipeline != NULL)
        call_end(&r->call);
    if (r->page != NULL)
        settings_unref(r->settings);
    blob_unref(r->body);
    query_string_free(&r->query);
    buf_free(&r->name);
    buf_free(&r->identity);
    buf_free(&r->arguments);
    buf_free(&r->why);
    free(r);
}

/* Whatever the Content-Type says, since `curl -d` calls everything a form. */
static bool read_object(struct rest_call *r, struct span text, struct js_scan scan)
{
    if (scan.error == JS_TOO_DEEP || scan.depth > CALL_DEPTH_MAX)
        buf_printf(&r->why, "The arguments are nested more than %d deep", CALL_DEPTH_MAX);
    else if (span_starts(text, "\xff\xfe") || span_starts(text, "\xfe\xff"))
        buf_add_string(&r->why, "The body is UTF-16; send it as UTF-8");
    else if (scan.error != JS_OK)
        buf_printf(&r->why, "The body is not valid JSON in UTF-8: see byte %zu", scan.stop);
    else if (js_type(scan.value) != JS_OBJECT)
        buf_add_string(&r->why, "The body must be a JSON object that holds the arguments");
    r->call.request.arguments = scan.value;
    return r->why.n == 0;
}

static bool read_arguments(struct rest_call *r, struct span schema)
{
    struct span body = span_skip_bom(blob_span(r->body));
    if (span_trim(body).n > 0 && !read_object(r, body, r->scan))
        return false;
    if (r->query.count == 0)
        return true;

    struct span from_body = r->call.request.arguments;
    buf_add_char(&r->arguments, '{');
    if (!query_string_write_members(&r->query, schema, &r->arguments, &r->why))
        return false;
    buf_add_char(&r->arguments, '}');
    struct span from_query = buf_span(&r->arguments);
    if (!read_object(r, from_query, js_parse(from_query, JS_STRICT, NULL)))
        return false;
    if (js_is_empty(from_body))
        return true;

    /* The body may be large, so it is copied whole, and not walked again. */
    struct buf joined = {0};
    buf_add_bytes(&joined, from_body.p, from_body.n - strlen("}"));
    buf_add_char(&joined, ',');
    buf_add(&joined, span_after(from_query, strlen("{")));
    buf_free(&r->arguments);
    r->arguments = joined;
    r->call.request.arguments = buf_span(&joined);
    return true;
}

/* A link or a prefetch can send a GET, so it must not reach a tool that may change things. */
static bool check_method(struct rest_call *r, const struct endpoint *endpoint)
{
    bool readable =
        r->call.request.policy->rule.ttl_ms > 0 || (endpoint != NULL && endpoint->built_in);
    if (r->x->request.method == HTTP_POST || (readable && rest_is_read(r->x)))
        return true;
    http_add_header(r->x, "Allow", readable ? SPAN("GET, HEAD, POST") : SPAN("POST"));
    buf_add_string(&r->why, readable ? "Call this endpoint with GET or POST"
                                     : "Call this endpoint with POST; GET is for those that are "
                                       "cached, and it has no ttl");
    return false;
}

/* A page is made from the whole, plain data, whatever the endpoint, client or caller would choose.
 * The query "@" sets the endpoint's own aside. */
static void set_page_options(struct call_options *options, const struct page_config *page)
{
    *options = (struct call_options){.has_max_tokens = true,
                                     .has_format = true,
                                     .format = VIEW_JSON,
                                     .query = page->html != NULL ? span_of(page->html) : SPAN("@"),
                                     .refresh = options->refresh};
}

static bool read_options(struct rest_call *r)
{
    const struct http_request *request = &r->x->request;
    struct call_options *options = &r->call.request.options;
    unsigned markdown = http_field_quality(request, "Accept", "text/markdown");
    options->format = VIEW_MARKDOWN;
    options->has_format =
        markdown > 0 && markdown >= http_field_quality(request, "Accept", TYPE_JSON);
    if (!query_string_read(&r->query, request->query, options, &r->why))
        return false;
    if (r->page != NULL && options->query.n > 0) {
        buf_add_string(&r->why, "A page takes no _query; call its endpoint for that");
        return false;
    }
    if (r->page != NULL)
        set_page_options(options, r->page);
    r->call.request.cache_use = frontend_cache_use(r->x);
    return true;
}

/* A caller with an identity may have tools that our list lacks, so the upstream decides. */
static bool may_exist(const struct call *call, const struct endpoint *endpoint)
{
    return (endpoint != NULL && (endpoint->listed || endpoint->built_in)) ||
           !call->pipeline->registry->known || call->request.caller.headers.n > 0;
}

static bool on_prepare(struct call *call, const struct endpoint *endpoint)
{
    struct rest_call *r = CONTAINER_OF(call, struct rest_call, call);
    struct span schema = endpoint != NULL ? endpoint->input_schema : SPAN_NONE;
    bool has_options = read_options(r); /* first, since they apply to a refusal too */
    if (!may_exist(call, endpoint))
        served_refuse(&call->served, &call->request, 404, "Unknown tool: %.*s",
                      SPAN_ARG(call->request.name));
    else if (has_options && !check_method(r, endpoint))
        served_refuse(&call->served, &call->request, 405, "%s", buf_string(&r->why));
    else if (!has_options || !read_arguments(r, schema))
        served_refuse(&call->served, &call->request, 400, "%s", buf_string(&r->why));
    else
        return true;
    return false;
}

static void on_done(struct call *call)
{
    struct rest_call *r = CONTAINER_OF(call, struct rest_call, call);
    if (call->request.origin == ORIGIN_MCP)
        rest_reply_open_webui(r->x, &call->served);
    else if (r->page != NULL && call->served.response->answer.code == 0)
        rest_reply_page(r->x, &call->served, r->settings, r->page);
    else
        rest_reply(r->x, &call->served);
    rest_call_free(r);
}

static void on_abort(void *context)
{
    struct rest_call *r = context;
    if (r->call.pipeline != NULL)
        rest_call_free(r);
    else
        r->x = NULL;
}

/* Runs on the worker pool if the body is large. */
static void parse_body(void *context)
{
    struct rest_call *r = context;
    if (r->body != NULL)
        r->scan = js_parse(span_skip_bom(r->body->bytes), JS_STRICT, NULL);
}

static void start(void *context)
{
    struct rest_call *r = context;
    if (r->x == NULL)
        rest_call_free(r);
    else if (call_start(&r->core->pipeline, &r->call))
        on_done(&r->call);
}

/* Browsers and crawlers ask for /favicon.ico, /robots.txt and the like by themselves. */
static bool asks_for_file(const struct rest_call *r)
{
    const struct registry *registry = &r->core->registry;
    struct span name = buf_span(&r->name);
    if (!rest_is_read(r->x) || !span_contains(name, ".") || registry_find(registry, name) != NULL)
        return false;
    return (registry->known && r->identity.n == 0) ||
           http_field_lists(&r->x->request, "Accept", "image/*") ||
           span_is(http_field(&r->x->request, "Sec-Fetch-Dest"), "image");
}

void rest_serve(struct core *core, struct exchange *x, bool for_open_webui)
{
    struct rest_call *r = xmalloc(sizeof *r);
    *r = (struct rest_call){
        {.request.origin = ORIGIN_REST, .prepare = on_prepare, .done = on_done}, x, core};
    r->page = route_find_page(core->settings->config, x->request.path);
    if (r->page != NULL) {
        r->settings = settings_ref(core->settings);
        buf_add_string(&r->name, r->page->endpoint);
    } else {
        /* Open WebUI's model gets what an MCP client's would. */
        r->call.request.origin = for_open_webui ? ORIGIN_MCP : ORIGIN_REST;
        r->call.request.quotes_beside_files = for_open_webui;
        route_read_endpoint(&r->name, core->settings->config, x->request.path);
    }
    frontend_write_identity(&r->identity, core, x);
    if (span_is(x->request.path, "/") || (r->page == NULL && asks_for_file(r))) {
        rest_refuse(core, x, 404,
                    "Nothing is at this path: MCP is at /mcp, the tools are listed in "
                    "/openapi.json, and /status is a page for people");
        rest_call_free(r);
        return;
    }
    r->call.request.name = buf_span(&r->name);
    r->call.request.client = client_of(x->credential);
    r->call.request.caller.headers = buf_span(&r->identity);
    x->on_abort = on_abort;
    x->context = r;
    r->body = x->request.body.n > 0 ? blob_take(&x->request.body) : NULL;
    if (work_is_large(blob_span(r->body).n)) {
        work_run(blob_span(r->body).n, parse_body, start, r);
    } else {
        parse_body(r);
        start(r);
    }
}
