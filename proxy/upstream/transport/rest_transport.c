/*
 * A REST bridge, made to look like a 2026-07-28 server with tools alone. Every request but a call
 * to a known tool starts with a fresh /openapi.json; a subscription polls it.
 */
#include "proxy/loop/timer.h"
#include "proxy/upstream/http/fetch.h"
#include "proxy/upstream/http/url.h"
#include "proxy/upstream/transport/openapi_import.h"
#include "proxy/upstream/transport/transport.h"

/* There may be many connections with an identity, but only one without. */
enum { POLL_MS = 5 * 1000, IDENTIFIED_POLL_MS = 30 * 1000, DOCUMENT_TIMEOUT_MS = 20 * 1000 };

enum task { TASK_DISCOVER, TASK_LIST, TASK_LISTEN, TASK_CALL };

struct job {
    LIST_ENTRY(job) entry;
    struct rest *rest;
    uint64_t id;
    enum task task;
    struct blob *params, *arguments; /* of a call that is not posted yet */
    struct fetch *fetch;
    int status;
    bool is_call;
    struct buf body;
    struct timer *poll; /* of a subscription that is acknowledged */
};

struct rest {
    struct transport transport;
    struct upstream_context *upstream;
    struct span identity;
    struct inbox *inbox;
    struct buf document; /* that `operations` was read from */
    struct operations operations;
    LIST_HEAD(, job) jobs;
};

static struct rest *rest_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct rest, transport);
}

static void job_free(struct job *job)
{
    LIST_REMOVE(job, entry);
    fetch_abandon(job->fetch, 0);
    timer_free(job->poll);
    blob_unref(job->params);
    blob_unref(job->arguments);
    buf_free(&job->body);
    free(job);
}

static void respond(struct rest *rest, uint64_t id, struct span result, struct span error)
{
    struct buf number = {0}, text = {0};
    buf_add_uint(&number, id);
    rpc_write_response(&text, buf_span(&number), result, error);
    inbox_add_text(rest->inbox, id, 0, &text);
    buf_free(&number);
}

static void refuse(struct rest *rest, uint64_t id, int code, const char *why, struct span what)
{
    struct buf message = {0}, error = {0};
    buf_printf(&message, "%s: %.*s", why, SPAN_ARG(what));
    rpc_write_error(&error, code, buf_span(&message), SPAN_NONE);
    respond(rest, id, SPAN_NONE, buf_span(&error));
    buf_free(&message);
    buf_free(&error);
}

static void on_head(void *context, struct fetch *fetch, int status)
{
    struct job *job = context;
    /* A bridge says a tool's HTML and its "not found" in JSON, so anything else is a gateway's. */
    struct span type = fetch_header(fetch, "Content-Type");
    bool is_page =
        span_starts_nocase(type, "text/html") || (status == 404 && !span_contains(type, "json"));
    bool says_upstream_failed = status == 429 || status > 502;
    bool is_denial = status == 401 || status == 403 || status == 413;
    job->status = is_page && job->is_call && !says_upstream_failed && !is_denial ? 502 : status;
}

static bool on_data(void *context, struct span bytes)
{
    struct job *job = context;
    buf_add(&job->body, bytes);
    return job->body.n <= job->rest->upstream->config.max_response;
}

static void request(struct job *job, const char *path, struct blob *body,
                    const struct fetch_handler *handler)
{
    struct rest *rest = job->rest;
    char *url = url_beneath(rest->upstream->config.url, path);
    struct fetch_plan plan = {"POST", url, rest->identity, SPAN("Accept: application/json\r\n"),
                              body};
    plan.obeys_pause = true;
    if (body == NULL) {
        plan.method = "GET";
        plan.timeout_ms = DOCUMENT_TIMEOUT_MS;
        plan.repeatable = true;
    }
    job->is_call = body != NULL;
    job->body.n = 0;
    job->fetch = fetch_start(rest->upstream, &plan, handler, job);
    free(url);
}

static void on_called(void *context, const struct failure *failure)
{
    struct job *job = context;
    job->fetch = NULL;
    if (failure != NULL)
        inbox_add_end(job->rest->inbox, job->id, *failure);
    else
        inbox_add_body(job->rest->inbox, job->id, job->status, &job->body);
}

/* Only the document names paths, so a tool's name cannot steer a request anywhere else. */
static bool post_call(struct job *job, struct span params, struct span arguments)
{
    static const struct fetch_handler handler = {on_head, on_data, on_called};
    const char *path = operations_path(&job->rest->operations, js_get(params, "name"));
    if (path == NULL)
        return false;
    struct blob *body = blob_copy(js_type(arguments) == JS_OBJECT ? arguments : SPAN("{}"));
    request(job, path, body, &handler);
    blob_unref(body);
    return true;
}

static void warn_of_mistakes(const struct rest *rest, struct operations *operations)
{
    const struct upstream_config *config = &rest->upstream->config;
    bool has_credentials = config->header.count > 0 || config->forward_header.count > 0 ||
                           strchr(config->url, '@') != NULL;
    if (rest->identity.n > 0)
        return;
    if (operations->names.count == 0)
        log_warning("%s", buf_string(&operations->hint));
    else if (operations->secured == operations->names.count && !has_credentials)
        log_warning("the upstream's openapi.json says that its tools need a key; set it in "
                    "[upstream], as in: header = Authorization: Bearer KEY");
}

static bool take_document(struct rest *rest, struct buf *document)
{
    if (document->n > 0 && span_equal(buf_span(document), buf_span(&rest->document)))
        return true;
    struct operations operations;
    if (!operations_read(&operations, buf_span(document), rest->upstream->config.max_response))
        return false;
    if (rest->document.n > 0 &&
        !span_equal(buf_span(&operations.tools), buf_span(&rest->operations.tools)))
        inbox_add_notification(rest->inbox, 0, "\"notifications/tools/list_changed\"");
    warn_of_mistakes(rest, &operations);
    operations_free(&rest->operations);
    buf_free(&rest->document);
    rest->operations = operations;
    rest->document = *document;
    *document = (struct buf){0};
    return true;
}

static void fetch_document(void *context);

static void go_on_listening(struct job *job)
{
    if (job->poll == NULL) {
        job->poll = timer_new(fetch_document, job);
        inbox_add_notification(job->rest->inbox, job->id, STREAM_OPENED);
    }
    timer_start(job->poll, job->rest->identity.n > 0 ? IDENTIFIED_POLL_MS : POLL_MS);
}

static void call_or_refuse(struct job *job)
{
    struct buf scratch = {0};
    if (!post_call(job, job->params->bytes, job->arguments->bytes))
        refuse(job->rest, job->id, RPC_INVALID_PARAMS, "Unknown tool",
               js_text(js_get(job->params->bytes, "name"), &scratch));
    buf_free(&scratch);
}

static void on_document(void *context, const struct failure *failure)
{
    struct job *job = context;
    struct rest *rest = job->rest;
    job->fetch = NULL;
    if (failure != NULL || job->status != 200)
        inbox_add_end(rest->inbox, job->id,
                      failure != NULL ? *failure : failure_of_status(job->status, SPAN_NONE));
    else if (!take_document(rest, &job->body))
        inbox_add_end(rest->inbox, job->id,
                      failure_of(FAILURE_BAD,
                                 "the upstream's openapi.json is no OpenAPI document, or "
                                 "its list of tools is larger than max_response"));
    else if (job->task == TASK_LISTEN)
        go_on_listening(job);
    else if (job->task == TASK_CALL)
        call_or_refuse(job);
    else
        respond(rest, job->id,
                buf_span(job->task == TASK_LIST ? &rest->operations.tools
                                                : &rest->operations.discovery),
                SPAN_NONE);
}

static void fetch_document(void *context)
{
    static const struct fetch_handler handler = {on_head, on_data, on_document};
    request(context, "/openapi.json", NULL, &handler);
}

static void rest_send(struct transport *transport, const struct outgoing *message)
{
    static const char *const methods[] = {
        [TASK_DISCOVER] = "server/discover",
        [TASK_LIST] = "tools/list",
        [TASK_LISTEN] = "subscriptions/listen",
        [TASK_CALL] = "tools/call",
    };
    struct rest *rest = rest_of(transport);
    size_t task = 0;
    while (task < COUNT(methods) && !span_is(message->method, methods[task]))
        task++;
    if (message->id == 0)
        return;
    if (task == COUNT(methods)) {
        refuse(rest, message->id, RPC_UNKNOWN_METHOD, "Method not found", message->method);
        return;
    }
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.rest = rest, .id = message->id, .task = (enum task)task};
    LIST_INSERT_HEAD(&rest->jobs, job, entry);
    if (job->task == TASK_CALL && post_call(job, message->params, outgoing_arguments(message)))
        return;
    job->params = blob_copy(message->params);
    job->arguments = blob_copy(outgoing_arguments(message));
    fetch_document(job);
}

static void rest_end(struct transport *transport, uint64_t id, bool answered)
{
    (void)answered;
    struct job *job;
    LIST_FOREACH (job, &rest_of(transport)->jobs, entry) {
        if (job->id == id) {
            job_free(job);
            return;
        }
    }
}

static void rest_close(struct transport *transport)
{
    struct rest *rest = rest_of(transport);
    for (struct job *job = LIST_FIRST(&rest->jobs), *next; job != NULL; job = next) {
        next = LIST_NEXT(job, entry);
        job_free(job);
    }
    operations_free(&rest->operations);
    buf_free(&rest->document);
    free(rest);
}

static struct transport *rest_open(struct upstream_context *upstream, struct span identity,
                                   struct inbox *inbox, struct failure *failure)
{
    (void)failure;
    struct rest *rest = xmalloc(sizeof *rest);
    *rest = (struct rest){{&rest_transport}, upstream, identity, inbox};
    return &rest->transport;
}

const struct transport_type rest_transport = {
    .name = "REST",
    .open = rest_open,
    .send = rest_send,
    .close = rest_close,
    .end = rest_end,
};
