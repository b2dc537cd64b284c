/* What a client sends: one message, or a batch of them. */
#include "proxy/frontend/mcp/mcp_request.h"
#include "proxy/frontend/mcp/mcp_response.h"
#include "proxy/loop/work.h"

enum { BATCH_MAX = 1000, BATCH_SLICE = 8 };
enum { MESSAGE_DEPTH = 2 /* the message and its params, around the arguments */ };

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
        const struct client *client = client_of(channel->credential);
        caller.client_id = client != NULL ? client->id : 0;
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

/* What parsing finds in a text that a client sent. */
struct parsed {
    struct js_scan scan;
    struct client_message message;
    size_t batch_size; /* counted up to one too many */
};

static void parse(struct parsed *parsed, struct span text)
{
    parsed->scan = js_parse(span_skip_bom(text), JS_ANY_DEPTH, NULL);
    client_message_read(&parsed->message, parsed->scan.value);
    parsed->batch_size = 0;
    for (struct js_walk w = js_elements(parsed->scan.value);
         parsed->batch_size <= BATCH_MAX && js_next(&w);)
        parsed->batch_size++;
}

/* Serves or refuses the text. Returns false, and does neither, for a batch that is to be served. */
static bool receive_parsed(struct channel *channel, struct blob *text, const struct parsed *parsed)
{
    if (parsed->scan.error != JS_OK)
        refuse(channel, NULL, SPAN_NONE, RPC_PARSE_ERROR, "the message is not JSON, at byte %zu",
               parsed->scan.stop);
    else if (parsed->scan.depth > CALL_DEPTH_MAX + MESSAGE_DEPTH)
        refuse(channel, NULL, parsed->message.rpc.id, RPC_INVALID_REQUEST,
               "the message is nested too deeply: the limit is %d levels of arguments",
               CALL_DEPTH_MAX);
    else if (js_type(parsed->scan.value) != JS_ARRAY)
        receive_message(channel, NULL, text, &parsed->message);
    else if (!allows_batches(channel))
        refuse(channel, NULL, SPAN_NONE, RPC_INVALID_REQUEST,
               "revisions after 2025-03-26 have no batches");
    else if (parsed->batch_size == 0 || parsed->batch_size > BATCH_MAX)
        refuse(channel, NULL, SPAN_NONE, RPC_INVALID_REQUEST, "a batch holds 1 to %d messages",
               BATCH_MAX);
    else
        return false;
    return true;
}

/* A large text, or a batch. The pool reads a batch's messages and the loop serves them, a slice at
 * a time, so that other clients are served in between. */
struct parse_job {
    struct channel *channel; /* NULL once it has closed */
    struct blob *text;       /* a reference */
    struct parsed parsed;
    LIST_ENTRY(parse_job) link;

    struct batch *batch; /* the job counts as one of its pending messages */
    struct js_walk rest;
    struct client_message slice[BATCH_SLICE];
    size_t slice_size;
};

static struct parse_job *job_new(struct channel *channel, struct blob *text)
{
    struct parse_job *job = xcalloc(1, sizeof *job);
    job->channel = channel;
    job->text = blob_ref(text);
    LIST_INSERT_HEAD(&channel->parsing, job, link);
    return job;
}

/* Takes the job off its channel's list, and returns the channel's `on_parsed`. A channel without
 * one may be freed by the response that follows. */
static channel_hook job_detach(struct parse_job *job)
{
    if (job->channel == NULL)
        return NULL;
    LIST_REMOVE(job, link);
    return job->channel->on_parsed;
}

static void job_end(struct parse_job *job, channel_hook on_parsed)
{
    if (on_parsed != NULL)
        on_parsed(job->channel);
    blob_unref(job->text);
    free(job);
}

static void read_slice(void *context)
{
    struct parse_job *job = context;
    for (job->slice_size = 0; job->slice_size < BATCH_SLICE && js_next(&job->rest);)
        client_message_read(&job->slice[job->slice_size++], job->rest.value);
}

static void serve_slice(void *context)
{
    struct parse_job *job = context;
    for (size_t i = 0; i < job->slice_size && job->channel != NULL; i++) {
        job->batch->pending++;
        receive_message(job->channel, job->batch, job->text, &job->slice[i]);
    }
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): it cannot follow the count of pending messages */
    if (job->channel != NULL && job->slice_size == BATCH_SLICE) {
        work_run(WORK_LARGE, read_slice, serve_slice, job);
        return;
    }
    channel_hook on_parsed = job_detach(job);
    channel_respond(job->channel, job->batch, SPAN_NONE, NULL, &(struct response_info){0});
    job_end(job, on_parsed);
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
}

static void start_batch(struct channel *channel, struct blob *text, struct span array)
{
    struct parse_job *job = job_new(channel, text);
    job->batch = xcalloc(1, sizeof *job->batch);
    job->batch->pending = 1;
    job->batch->room = channel->mcp->core->launched->config->upstream.max_response;
    job->rest = js_elements(array);
    work_run(array.n, read_slice, serve_slice, job);
}

static void parse_in_pool(void *context)
{
    struct parse_job *job = context;
    parse(&job->parsed, job->text->bytes);
}

static void on_parsed_in_pool(void *context)
{
    struct parse_job *job = context;
    channel_hook on_parsed = job_detach(job);
    if (job->channel != NULL && !receive_parsed(job->channel, job->text, &job->parsed))
        start_batch(job->channel, job->text, job->parsed.scan.value);
    job_end(job, on_parsed);
}

void receive(struct channel *channel, struct blob *text)
{
    if (work_is_large(text->bytes.n)) {
        work_run(text->bytes.n, parse_in_pool, on_parsed_in_pool, job_new(channel, text));
        return;
    }
    struct parsed parsed;
    parse(&parsed, text->bytes);
    if (!receive_parsed(channel, text, &parsed))
        start_batch(channel, text, parsed.scan.value);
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
         * timeout and does no work, so nothing is lost if it ends: the task goes on. And a call
         * that is still queued would run for nobody, since streams cannot be resumed. */
        if (channel->end != NULL || r->era == ERA_MODERN || span_is(r->method, "tasks/result") ||
            call_hang_up(&r->call))
            request_cancel(r);
    }
    if (channel->end != NULL)
        LIST_REMOVE(channel, link);
    session_attach(channel, NULL);
    blob_unref(channel->identity);
}
