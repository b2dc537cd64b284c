#include "proxy/upstream/connection/pending_request.h"

#include <assert.h>

static struct span key_of(const uint64_t *id)
{
    return (struct span){(const char *)id, sizeof *id};
}

static struct errand *find(const struct link *link, uint64_t id)
{
    struct table_node *node = id != 0 ? table_find(&link->ids, key_of(&id)) : NULL;
    return node != NULL ? CONTAINER_OF(node, struct errand, node) : NULL;
}

/* Ids are never used twice, so nothing from an earlier opening can answer a later request. */
static uint64_t begin(struct link *link, struct errand *errand)
{
    link->last_id++;
    if (errand != NULL) {
        assert(errand->id == 0);
        errand->id = link->last_id;
        table_add(&link->ids, &errand->node, key_of(&errand->id));
        TAILQ_INSERT_TAIL(&link->errands, errand, entry);
    }
    return link->last_id;
}

struct errand *errand_take(struct link *link, uint64_t id, bool answered)
{
    if (id != 0 && link->transport != NULL && link_has_streams(link))
        link->transport->type->end(link->transport, id, answered);
    struct errand *errand = find(link, id);
    if (errand != NULL) {
        table_remove(&link->ids, &errand->node);
        TAILQ_REMOVE(&link->errands, errand, entry);
        errand->id = 0;
    }
    return errand;
}

void errand_fail(struct errand *errand, const struct fault *fault)
{
    if (errand != NULL)
        errand->on_end(errand, &(struct ending){.reply.kind = REPLY_FAILURE, .fault = fault});
}

static void transmit(struct link *link, struct buf *text, struct outgoing message)
{
    message.text = blob_take(text);
    link->transport->type->send(link->transport, &message);
    blob_unref(message.text);
}

static void send_request(struct link *link, uint64_t id, const struct link_request *request)
{
    struct buf text = {0};
    compose_request(&text, link_era(link), id, request->method, request->params, &request->speaker);
    transmit(link, &text,
             (struct outgoing){NULL, id, request->method, request->params, request->input_schema,
                               request->ordered, request->repeatable});
}

void link_send(struct link *link, struct errand *errand, const struct link_request *request)
{
    send_request(link, begin(link, errand), request);
}

void link_notify(struct link *link, const struct link_request *notification)
{
    send_request(link, 0, notification);
}

void link_respond(struct link *link, struct span id, struct span result, struct span error)
{
    struct buf text = {0};
    compose_response(&text, id, result, error);
    transmit(link, &text, (struct outgoing){.repeatable = true});
}

bool link_listen(struct link *link, struct errand *errand)
{
    if (link->transport->type->listen == NULL)
        return false;
    link->transport->type->listen(link->transport, begin(link, errand));
    return true;
}

void link_cancel(struct link *link, const struct errand *errand)
{
    if (errand->id == 0 || (link_era(link) == ERA_MODERN && link_has_streams(link)))
        return;
    struct buf params = {0};
    buf_add_string(&params, "{\"requestId\":");
    buf_add_uint(&params, errand->id);
    buf_add_char(&params, '}');
    link_notify(link, &(struct link_request){SPAN("notifications/cancelled"), buf_span(&params),
                                             .repeatable = true});
    buf_free(&params);
}

void link_end(struct link *link, struct errand *errand)
{
    errand_take(link, errand->id, false);
}

static void answer(struct link *link, uint64_t id, const struct ending *ending)
{
    struct errand *errand = errand_take(link, id, true);
    if (errand != NULL)
        errand->on_end(errand, ending);
}

static void receive_response(struct link *link, const struct arrival *arrival)
{
    const struct rpc_message *response = &arrival->message;
    bool is_error = js_type(response->error) == JS_OBJECT;

    /* A server that turns a request away unread does not know its id. */
    uint64_t id = is_error && arrival->status >= 400 ? 0 : minted_number(response->id);
    if (id == 0 && is_error)
        id = arrival->request;

    if (!is_error && js_type(response->result) != JS_OBJECT) {
        struct fault fault = fault_of(FAULT_BAD, "the upstream's result is not a JSON object");
        errand_fail(errand_take(link, id, true), &fault);
        return;
    }
    struct upstream_reply reply = {is_error ? REPLY_ERROR : REPLY_RESULT,
                                   is_error ? response->error : response->result, arrival->text,
                                   is_error ? arrival->status : 0};
    answer(link, id, &(struct ending){reply, .needs_input = !is_error && arrival->needs_input});
}

void errand_fail_garbled(struct link *link, const struct arrival *arrival)
{
    const struct rpc_message *message = &arrival->message;
    if (message->method.n > 0 || message->error.n == 0 || minted_number(message->id) == 0 ||
        js_get(arrival->text->bytes, "jsonrpc").n == 0)
        return;
    struct fault fault =
        fault_of(FAULT_BAD, "the upstream's response is not valid JSON-RPC: %s", message->fault);
    errand_fail(errand_take(link, minted_number(message->id), true), &fault);
}

/* The request that a notification names, else the one on whose stream it came, else 0. */
static uint64_t origin_of(const struct arrival *arrival)
{
    const struct rpc_message *message = &arrival->message;
    if (js_is(message->method, "notifications/progress"))
        return minted_number(js_get(message->params, "progressToken"));
    if (arrival->request != 0)
        return arrival->request;
    return minted_number(js_get(js_get(message->params, "_meta"), META_SUBSCRIPTION));
}

static void receive_unasked(struct link *link, const struct arrival *arrival)
{
    const struct rpc_message *message = &arrival->message;
    if (message->kind == RPC_REQUEST && js_is(message->method, "ping")) {
        link_respond(link, message->id, SPAN("{}"), SPAN_NONE);
        return;
    }
    /* In 2026-07-28 a server cancels nothing but a subscription, which is a request of ours. */
    if (link_era(link) == ERA_MODERN && js_is(message->method, "notifications/cancelled")) {
        struct fault fault = fault_of(FAULT_UNAVAILABLE, "the upstream cancelled the request");
        uint64_t id = minted_number(js_get(message->params, "requestId"));
        errand_fail(errand_take(link, id, false), &fault);
        return;
    }
    uint64_t id = origin_of(arrival);
    struct errand *origin = find(link, id);
    if (origin != NULL || id == 0)
        link->hooks->on_message(link->context, origin, message);
}

void errand_receive(struct link *link, const struct arrival *arrival)
{
    if (arrival->kind == ARRIVED_BODY)
        answer(
            link, arrival->request,
            &(struct ending){{REPLY_BODY, arrival->text->bytes, arrival->text, arrival->status}});
    else if (arrival->message.kind == RPC_RESPONSE)
        receive_response(link, arrival);
    else
        receive_unasked(link, arrival);
}
