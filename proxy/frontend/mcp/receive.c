#include "proxy/frontend/mcp/receive.h"

#include "proxy/frontend/mcp/mcp_request.h"
#include "proxy/frontend/mcp/mcp_response.h"
#include "proxy/loop/work.h"

enum { BATCH_MAX = 1000, MESSAGE_DEPTH = 2 /* the message and its params, around the arguments */ };

PRINTF(5)
static void refuse(struct channel *channel, struct batch *batch, struct span id, int code,
                   const char *format, ...)
{
    struct buf why = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&why, format, args);
    va_end(args);
    struct rope response = {0};
    response_write_error(&response, id, code, buf_span(&why), SPAN_NONE);
    channel_respond(channel, batch, id, &response, &(struct response_info){.status = 400});
    rope_free(&response);
    buf_free(&why);
}

/* Where two requests share the id, nobody can tell which is meant, and both go on. */
static void cancel(struct channel *channel, struct span id)
{
    struct mcp_request *r, *found = NULL;
    size_t matches = 0;
    LIST_FOREACH (r, &channel->mcp->requests, link) {
        bool is_its_own = r->channel == channel || (r->session && r->session == channel->session);
        if (is_its_own && span_equal(r->id, id)) {
            found = r;
            matches++;
        }
    }
    if (matches == 1)
        request_cancel(found);
}

static void receive_notification(struct channel *channel, const struct rpc_message *message)
{
    if (js_is(message->method, "notifications/cancelled")) {
        cancel(channel, js_get(message->params, "requestId"));
    } else if (!js_is(message->method, "notifications/initialized")) {
        struct caller caller = request_caller(channel->session, channel->identity);
        struct buf scratch = {0};
        upstream_notify(channel->mcp->core->upstream, &caller, js_text(message->method, &scratch),
                        message->params);
        buf_free(&scratch);
    }
}

static void receive_response(struct channel *channel, const struct rpc_message *message)
{
    int64_t request_id;
    if (channel->session != NULL && js_to_int(message->id, &request_id))
        upstream_answer(channel->session->upstream, (uint64_t)request_id, message);
}

static void receive_message(struct channel *channel, struct batch *batch, struct blob *text,
                            const struct client_message *message)
{
    switch (message->rpc.kind) {
    case RPC_REQUEST:
        request_start(channel, batch, text, message);
        return;
    case RPC_INVALID:
        refuse(channel, batch, message->rpc.id, RPC_INVALID_REQUEST, "%s", message->rpc.fault);
        return;
    case RPC_NOTIFICATION:
        receive_notification(channel, &message->rpc);
        break;
    case RPC_RESPONSE:
        receive_response(channel, &message->rpc);
        break;
    }
    channel_respond(channel, batch, SPAN_NONE, NULL, &(struct response_info){0});
}

static bool allows_batches(const struct channel *channel)
{
    enum revision revision = channel->session != NULL ? channel->session->revision : REV_2025_03_26;
    struct span header =
        channel->http != NULL ? http_field(channel->http, "MCP-Protocol-Version") : SPAN_NONE;
    return (header.p == NULL || revision_find(header, &revision)) && revision <= REV_2025_03_26;
}

/* A text that a client sent, and what parsing finds in it. */
struct parse_job {
    struct channel *channel; /* NULL once it has closed */
    struct blob *text;       /* a reference, while in the pool */
    struct js_scan scan;
    struct client_message message;
    struct client_message *elements; /* of a batch; owned */
    size_t count;                    /* of those, which stops at one too many */
    LIST_ENTRY(parse_job) link;
};

static void parse(void *context)
{
    struct parse_job *job = context;
    job->scan = js_parse(span_skip_bom(job->text->bytes), JS_ANY_DEPTH, NULL);
    client_message_read(&job->message, job->scan.value);
    for (struct js_walk w = js_elements(job->scan.value); job->count <= BATCH_MAX && js_next(&w);) {
        job->elements = xrealloc(job->elements, (job->count + 1) * sizeof *job->elements);
        client_message_read(&job->elements[job->count++], w.value);
    }
}

static void receive_batch(const struct parse_job *job)
{
    struct channel *channel = job->channel;
    if (!allows_batches(channel)) {
        refuse(channel, NULL, SPAN_NONE, RPC_INVALID_REQUEST,
               "revisions after 2025-03-26 have no batches");
    } else if (job->count == 0 || job->count > BATCH_MAX) {
        refuse(channel, NULL, SPAN_NONE, RPC_INVALID_REQUEST, "a batch holds 1 to %d messages",
               BATCH_MAX);
    } else {
        /* One more than the messages, so that the channel stays until all are under way. */
        struct batch *batch = xcalloc(1, sizeof *batch);
        batch->pending = job->count + 1;
        batch->room = channel->mcp->core->launched->config->upstream.max_response;
        /* NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot follow that count */
        for (size_t i = 0; i < job->count; i++)
            receive_message(channel, batch, job->text, &job->elements[i]);
        channel_respond(channel, batch, SPAN_NONE, NULL, &(struct response_info){0});
        /* NOLINTEND(clang-analyzer-unix.Malloc) */
    }
}

static void receive_parsed(const struct parse_job *job)
{
    if (job->scan.error != JS_OK)
        refuse(job->channel, NULL, SPAN_NONE, RPC_PARSE_ERROR,
               "the message is not JSON, at byte %zu", job->scan.stop);
    else if (job->scan.depth > CALL_DEPTH_MAX + MESSAGE_DEPTH)
        refuse(job->channel, NULL, job->message.rpc.id, RPC_INVALID_REQUEST,
               "the message is nested too deeply: the limit is %d levels of arguments",
               CALL_DEPTH_MAX);
    else if (js_type(job->scan.value) == JS_ARRAY)
        receive_batch(job);
    else
        receive_message(job->channel, NULL, job->text, &job->message);
}

static void on_parsed(void *context)
{
    struct parse_job *job = context;
    if (job->channel != NULL) {
        LIST_REMOVE(job, link);
        receive_parsed(job);
    }
    blob_unref(job->text);
    free(job->elements);
    free(job);
}

void receive(struct channel *channel, struct blob *text)
{
    if (channel->keeps_order || !work_is_large(text->bytes.n)) {
        struct parse_job job = {channel, text};
        parse(&job);
        receive_parsed(&job);
        free(job.elements);
        return;
    }
    struct parse_job *job = xmalloc(sizeof *job);
    *job = (struct parse_job){channel, blob_ref(text)};
    LIST_INSERT_HEAD(&channel->parsing, job, link);
    work_run(text->bytes.n, parse, on_parsed, job);
}

void receive_close(struct channel *channel)
{
    struct parse_job *job;
    LIST_FOREACH (job, &channel->parsing, link)
        job->channel = NULL;
    for (struct mcp_request *r; (r = LIST_FIRST(&channel->requests)) != NULL;) {
        LIST_REMOVE(r, channel_link);
        r->channel = NULL;
        /* Before 2026-07-28, a dropped connection is no cancellation. But tasks/result has no
         * timeout and does no work, so nothing is lost if it ends: the task goes on. */
        if (channel->end != NULL || r->era == ERA_MODERN || span_is(r->method, "tasks/result"))
            request_cancel(r);
    }
    if (channel->end != NULL)
        LIST_REMOVE(channel, link);
    session_attach(channel, NULL);
    blob_unref(channel->identity);
}
