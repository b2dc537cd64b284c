#include "proxy/upstream/connection/rpc_client.h"

#include <assert.h>

static struct span id_bytes(const uint64_t *id)
{
    return (struct span){(const char *)id, sizeof *id};
}

static struct pending_request *find(const struct rpc_client *rpc, uint64_t id)
{
    struct table_node *node = id != 0 ? table_find(&rpc->ids, id_bytes(&id)) : NULL;
    return node != NULL ? CONTAINER_OF(node, struct pending_request, node) : NULL;
}

/* Ids are never used twice, so nothing from an earlier opening can answer a later request. */
static uint64_t begin(struct rpc_client *rpc, struct pending_request *pending)
{
    rpc->last_id++;
    if (pending != NULL) {
        assert(pending->id == 0);
        pending->id = rpc->last_id;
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

void pending_fail(struct pending_request *pending, const struct fault *fault)
{
    if (pending != NULL)
        pending->on_end(pending, &(struct outcome){.reply.kind = REPLY_FAILURE, .fault = fault});
}

static void transmit(struct rpc_client *rpc, struct buf *text, struct outgoing message)
{
    message.text = blob_take(text);
    rpc->transport->type->send(rpc->transport, &message);
    blob_unref(message.text);
}

static void send_request(struct rpc_client *rpc, uint64_t id,
                         const struct outgoing_request *request)
{
    struct buf text = {0};
    compose_request(&text, rpc_client_era(rpc), id, request->method, request->params,
                    request->arguments, &request->client);
    transmit(rpc, &text,
             (struct outgoing){NULL, id, request->method, request->params, request->input_schema,
                               request->ordered, request->repeatable, request->arguments});
}

void rpc_client_send(struct rpc_client *rpc, struct pending_request *pending,
                     const struct outgoing_request *request)
{
    send_request(rpc, begin(rpc, pending), request);
}

void rpc_client_notify(struct rpc_client *rpc, const struct outgoing_request *notification)
{
    send_request(rpc, 0, notification);
}

void rpc_client_respond(struct rpc_client *rpc, struct span id, struct span result,
                        struct span error)
{
    struct buf text = {0};
    compose_response(&text, id, result, error);
    transmit(rpc, &text, (struct outgoing){.repeatable = true});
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
    rpc_client_notify(rpc, &(struct outgoing_request){SPAN("notifications/cancelled"),
                                                      buf_span(&params), .repeatable = true});
    buf_free(&params);
}

void rpc_client_end(struct rpc_client *rpc, struct pending_request *pending)
{
    rpc_client_take(rpc, pending->id, false);
}

static void answer(struct rpc_client *rpc, uint64_t id, const struct outcome *outcome)
{
    struct pending_request *pending = rpc_client_take(rpc, id, true);
    if (pending != NULL)
        pending->on_end(pending, outcome);
}

static void receive_response(struct rpc_client *rpc, const struct arrival *arrival)
{
    const struct rpc_message *response = &arrival->message;
    bool is_error = js_type(response->error) == JS_OBJECT;

    /* A server that turns a request away unread does not know its id. */
    uint64_t id = is_error && arrival->status >= 400 ? 0 : issued_id(response->id);
    if (id == 0 && is_error)
        id = arrival->request;

    if (!is_error && js_type(response->result) != JS_OBJECT) {
        struct fault fault = fault_of(FAULT_BAD, "the upstream's result is not a JSON object");
        pending_fail(rpc_client_take(rpc, id, true), &fault);
        return;
    }
    struct upstream_reply reply = {is_error ? REPLY_ERROR : REPLY_RESULT,
                                   is_error ? response->error : response->result, arrival->text,
                                   is_error ? arrival->status : 0};
    answer(rpc, id, &(struct outcome){reply, .needs_input = !is_error && arrival->needs_input});
}

void rpc_client_fail_garbled(struct rpc_client *rpc, const struct arrival *arrival)
{
    const struct rpc_message *message = &arrival->message;
    if (message->method.n > 0 || message->error.n == 0 || issued_id(message->id) == 0 ||
        js_get(arrival->text->bytes, "jsonrpc").n == 0)
        return;
    struct fault fault =
        fault_of(FAULT_BAD, "the upstream's response is not valid JSON-RPC: %s", message->fault);
    pending_fail(rpc_client_take(rpc, issued_id(message->id), true), &fault);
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
        struct fault fault = fault_of(FAULT_UNAVAILABLE, "the upstream cancelled the request");
        uint64_t id = issued_id(js_get(message->params, "requestId"));
        pending_fail(rpc_client_take(rpc, id, false), &fault);
        return;
    }
    uint64_t id = origin_of(arrival);
    struct pending_request *origin = find(rpc, id);
    if (origin != NULL || id == 0)
        rpc->on_message(rpc->context, origin, message);
}

void rpc_client_receive(struct rpc_client *rpc, const struct arrival *arrival)
{
    if (arrival->kind == ARRIVED_BODY)
        answer(
            rpc, arrival->request,
            &(struct outcome){{REPLY_BODY, arrival->text->bytes, arrival->text, arrival->status}});
    else if (arrival->message.kind == RPC_RESPONSE)
        receive_response(rpc, arrival);
    else
        receive_unasked(rpc, arrival);
}
