#include "proxy/upstream/connection/rpc_client.h"

#include <assert.h>
#include <xxhash.h>

#include "proxy/loop/timer.h"

enum { READ_WITHIN_MS = 1000 }; /* by an upstream that has nothing else to do */

static struct span id_bytes(const uint64_t *id)
{
    return (struct span){(const char *)id, sizeof *id};
}

static struct pending_request *find(const struct rpc_client *rpc, uint64_t id)
{
    struct table_node *node = id != 0 ? table_find(&rpc->ids, id_bytes(&id)) : NULL;
    return node != NULL ? CONTAINER_OF(node, struct pending_request, node) : NULL;
}

/* How many requests await a response, counted up to two; and the last of those. */
static size_t count_in_flight(const struct rpc_client *rpc, uint64_t *id)
{
    size_t count = 0;
    const struct pending_request *pending;
    TAILQ_FOREACH (pending, &rpc->pending, entry) {
        if (pending->is_idle_stream)
            continue;
        *id = pending->id;
        if (++count == 2)
            break;
    }
    return count;
}

/* Ids are never used twice, so nothing from an earlier opening can answer a later request. */
static uint64_t begin(struct rpc_client *rpc, struct pending_request *pending)
{
    uint64_t id;
    if (rpc->unread.count > 0 && loop_now_ms() - rpc->unread.sent_ms > READ_WITHIN_MS &&
        count_in_flight(rpc, &id) == 0)
        rpc->unread.count = 0;
    rpc->last_id++;
    if (pending != NULL) {
        assert(pending->id == 0);
        pending->id = rpc->last_id;
        pending->is_idle_stream = false;
        table_add(&rpc->ids, &pending->node, id_bytes(&pending->id));
        TAILQ_INSERT_TAIL(&rpc->pending, pending, entry);
    }
    return rpc->last_id;
}

struct pending_request *rpc_client_take(struct rpc_client *rpc, uint64_t id, bool answered)
{
    if (id != 0 && rpc->transport != NULL && rpc_client_has_streams(rpc))
        rpc->transport->type->end(rpc->transport, id, answered);
    struct pending_request *pending = find(rpc, id);
    if (pending != NULL) {
        table_remove(&rpc->ids, &pending->node);
        TAILQ_REMOVE(&rpc->pending, pending, entry);
        pending->id = 0;
    }
    return pending;
}

void pending_fail(struct pending_request *pending, const struct failure *failure)
{
    if (pending != NULL)
        pending->on_end(pending,
                        &(struct completion){.reply.kind = REPLY_FAILURE, .failure = failure});
}

static void transmit(struct rpc_client *rpc, uint64_t id, struct buf *text, struct outgoing message)
{
    message.id = id;
    message.text = blob_take(text);
    rpc->transport->type->send(rpc->transport, &message);
    blob_unref(message.text);
}

static struct span capabilities_of(const struct client_meta *client)
{
    return client->capabilities.n > 0 ? client->capabilities : SPAN("{}");
}

static struct span info_of(const struct client_meta *client)
{
    if (js_type(client->info) == JS_OBJECT)
        return client->info;
    return SPAN("{\"name\":\"ergo-mcp-proxy\",\"version\":\"" PROJECT_VERSION "\"}");
}

static void add_meta(struct buf *out, enum era era, uint64_t id, struct span meta,
                     const struct client_meta *client)
{
    static const char *const ours[] = {
        META_VERSION,   META_CAPABILITIES, META_CLIENT_INFO,
        META_LOG_LEVEL, META_OPTIONS,      "progressToken",
        NULL,
    };
    size_t before = out->n;
    js_add_member(out, "_meta", SPAN("{"));
    size_t empty = out->n;
    js_add_members(out, meta, ours);
    if (id != 0 && js_get(meta, "progressToken").n > 0) {
        js_comma(out);
        buf_add_string(out, "\"progressToken\":");
        buf_add_uint(out, id);
    }
    if (era == ERA_MODERN) {
        js_add_member(out, META_VERSION, SPAN("\"" MCP_MODERN "\""));
        js_add_member(out, META_CLIENT_INFO, info_of(client));
        js_add_member(out, META_CAPABILITIES, capabilities_of(client));
        js_add_member(out, META_LOG_LEVEL, client->log_level);
    }
    if (out->n == empty)
        out->n = before;
    else
        buf_add_char(out, '}');
}

void rpc_client_write_hello(struct buf *out, struct span version, const struct client_meta *client)
{
    buf_add_string(out, "{\"protocolVersion\":");
    js_quote(out, version);
    js_add_member(out, "capabilities", capabilities_of(client));
    js_add_member(out, "clientInfo", info_of(client));
    buf_add_char(out, '}');
}

/* Writes the `_meta` of the upstream's era. Without an id it is a notification. */
static void send_request(struct rpc_client *rpc, uint64_t id, const struct outgoing *request)
{
    struct buf text = {0};
    buf_add_string(&text, "{\"jsonrpc\":\"2.0\"");
    if (id != 0) {
        buf_add_string(&text, ",\"id\":");
        buf_add_uint(&text, id);
    }
    buf_add_string(&text, ",\"method\":");
    js_quote(&text, request->method);
    if (request->params.n > 0 || rpc_client_era(rpc) == ERA_MODERN) {
        const char *replaced = request->arguments.n > 0 ? "arguments" : NULL;
        js_add_member(&text, "params", SPAN("{"));
        js_add_members(&text, request->params, (const char *const[]){"_meta", replaced, NULL});
        js_add_member(&text, "arguments", request->arguments);
        add_meta(&text, rpc_client_era(rpc), id, js_get(request->params, "_meta"),
                 &request->client);
        buf_add_char(&text, '}');
    }
    buf_add_char(&text, '}');
    transmit(rpc, id, &text, *request);
}

static void note_unread(struct rpc_client *rpc, uint64_t after_id)
{
    rpc->unread.count++;
    rpc->unread.after_id = after_id;
    rpc->unread.sent_ms = loop_now_ms();
}

void rpc_client_send(struct rpc_client *rpc, struct pending_request *pending,
                     const struct outgoing *request)
{
    if (rpc->silence.since_ms == 0)
        rpc->silence.since_ms = loop_now_ms();
    uint64_t id = begin(rpc, pending);
    if (pending == NULL)
        note_unread(rpc, id - 1);
    send_request(rpc, id, request);
}

void rpc_client_note_given_up(struct rpc_client *rpc, uint64_t id, bool has_timed_out)
{
    if (rpc->silence.since_ms == 0)
        rpc->silence.since_ms = loop_now_ms();
    rpc->silence.has_given_up = true;
    rpc->silence.has_timed_out |= has_timed_out;
    rpc->silence.has_blocked_others |= rpc->silence.pinged_ms != 0 && id > rpc->silence.ping_id;
}

void rpc_client_notify(struct rpc_client *rpc, const struct outgoing *notification)
{
    note_unread(rpc, rpc->last_id);
    send_request(rpc, 0, notification);
}

static uint64_t response_hash(struct span id, struct span result, struct span error)
{
    struct span value = result.n > 0 ? result : error;
    return XXH3_64bits_withSeed(value.p, value.n, issued_id(id));
}

void rpc_client_respond(struct rpc_client *rpc, struct span id, struct span result,
                        struct span error)
{
    struct buf text = {0};
    rpc_write_response(&text, id, result, error);
    rpc->response_hashes[rpc->response_count++ % COUNT(rpc->response_hashes)] =
        response_hash(id, result, error);
    transmit(rpc, 0, &text, (struct outgoing){.repeatable = true});
}

bool rpc_client_listen(struct rpc_client *rpc, struct pending_request *pending)
{
    if (rpc->transport->type->listen == NULL)
        return false;
    rpc->transport->type->listen(rpc->transport, begin(rpc, pending));
    return true;
}

void rpc_client_cancel(struct rpc_client *rpc, const struct pending_request *pending)
{
    if (pending->id == 0 || (rpc_client_era(rpc) == ERA_MODERN && rpc_client_has_streams(rpc)))
        return;
    struct buf params = {0};
    buf_add_string(&params, "{\"requestId\":");
    buf_add_uint(&params, pending->id);
    buf_add_char(&params, '}');
    rpc_client_notify(rpc, &(struct outgoing){SPAN("notifications/cancelled"), buf_span(&params),
                                              .repeatable = true});
    buf_free(&params);
}

void rpc_client_end(struct rpc_client *rpc, struct pending_request *pending)
{
    rpc_client_take(rpc, pending->id, false);
}

static void answer(struct rpc_client *rpc, uint64_t id, const struct completion *completion)
{
    struct pending_request *pending = rpc_client_take(rpc, id, true);
    if (pending != NULL)
        pending->on_end(pending, completion);
}

/* Each side numbers its own requests, so a logged response of ours may look like one to us. */
static bool is_echo(const struct rpc_client *rpc, const struct rpc_message *response)
{
    uint64_t hash = response_hash(response->id, response->result, response->error);
    for (size_t i = 0; i < COUNT(rpc->response_hashes); i++)
        if (rpc->response_hashes[i] == hash)
            return true;
    return false;
}

/* The request that an error without an id must be about, or 0 if there is any doubt. */
static uint64_t only_suspect(struct rpc_client *rpc)
{
    uint64_t id = 0;
    if (rpc->unread.count == 0)
        return count_in_flight(rpc, &id) == 1 ? id : 0;
    rpc->unread.count--;
    return 0;
}

static bool receive_response(struct rpc_client *rpc, const struct arrival *arrival)
{
    const struct rpc_message *response = &arrival->message;
    bool is_error = js_type(response->error) == JS_OBJECT;

    /* A server that turns a request away unread does not know its id. */
    uint64_t id = is_error && arrival->status >= 400 ? 0 : issued_id(response->id);
    if (id == 0 && is_error)
        id = arrival->request;
    if (id == 0 && is_error && js_type(response->id) <= JS_NULL && !rpc_client_has_streams(rpc))
        id = only_suspect(rpc);
    if (id > rpc->unread.after_id)
        rpc->unread.count = 0;

    if (!is_error && js_type(response->result) != JS_OBJECT) {
        struct failure failure =
            failure_of(FAILURE_BAD, "the upstream's result is not a JSON object");
        pending_fail(rpc_client_take(rpc, id, true), &failure);
        return true;
    }
    struct upstream_reply reply = {is_error ? REPLY_ERROR : REPLY_RESULT,
                                   is_error ? response->error : response->result, arrival->text,
                                   is_error ? arrival->status : 0,
                                   .as_sent = is_error ? SPAN_NONE : arrival->as_sent};
    answer(rpc, id,
           &(struct completion){reply, .needs_input = !is_error && arrival->needs_input,
                                .lacks_id = js_type(response->id) <= JS_NULL, .id = id});
    return !is_error || (id != 0 && id <= rpc->last_id);
}

void rpc_client_fail_garbled(struct rpc_client *rpc, const struct arrival *arrival)
{
    const struct rpc_message *message = &arrival->message;
    if (message->method.n > 0 || message->error.n == 0 || issued_id(message->id) == 0 ||
        js_get(arrival->text->bytes, "jsonrpc").n == 0)
        return;
    struct failure failure = failure_of(
        FAILURE_BAD, "the upstream's response is not valid JSON-RPC: %s", message->fault);
    pending_fail(rpc_client_take(rpc, issued_id(message->id), true), &failure);
}

/* The request that a notification names, else the one on whose stream it came, else 0. */
static uint64_t origin_of(const struct arrival *arrival)
{
    const struct rpc_message *message = &arrival->message;
    if (js_is(message->method, "notifications/progress"))
        return issued_id(js_get(message->params, "progressToken"));
    if (arrival->request != 0)
        return arrival->request;
    return issued_id(js_get(js_get(message->params, "_meta"), META_SUBSCRIPTION));
}

static void receive_unasked(struct rpc_client *rpc, const struct arrival *arrival)
{
    const struct rpc_message *message = &arrival->message;
    if (message->kind == RPC_REQUEST && js_is(message->method, "ping")) {
        rpc_client_respond(rpc, message->id, SPAN("{}"), SPAN_NONE);
        return;
    }
    /* In 2026-07-28 a server cancels nothing but a subscription, which is a request of ours. */
    if (rpc_client_era(rpc) == ERA_MODERN && js_is(message->method, "notifications/cancelled")) {
        struct failure failure =
            failure_of(FAILURE_UNAVAILABLE, "the upstream cancelled the request");
        uint64_t id = issued_id(js_get(message->params, "requestId"));
        pending_fail(rpc_client_take(rpc, id, false), &failure);
        return;
    }
    uint64_t id = origin_of(arrival);
    struct pending_request *origin = find(rpc, id);
    /* The progress of a task goes on after its request has ended. */
    if (origin != NULL || id == 0 || js_is(message->method, "notifications/progress"))
        rpc->on_message(rpc->context, origin, message);
}

bool rpc_client_receive(struct rpc_client *rpc, const struct arrival *arrival)
{
    rpc->silence = (struct silence){0};
    if (arrival->kind == ARRIVED_BODY)
        answer(rpc, arrival->request,
               &(struct completion){
                   {REPLY_BODY, arrival->text->bytes, arrival->text, arrival->status}});
    else if (arrival->message.kind != RPC_RESPONSE)
        receive_unasked(rpc, arrival);
    else if (!arrival->is_extracted || !is_echo(rpc, &arrival->message))
        return receive_response(rpc, arrival);
    return true;
}
