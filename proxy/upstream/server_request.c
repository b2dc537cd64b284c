#include "proxy/upstream/server_request.h"

#include <inttypes.h>

#include "proxy/upstream/capabilities.h"
#include "proxy/upstream/copy.h"
#include "proxy/upstream/dispatch.h"
#include "proxy/upstream/input_retry.h"
#include "proxy/upstream/state.h"
#include "proxy/upstream/upstream_session.h"

enum { ASKS_MAX = 1024 };

static void unlink_ask(struct ask *ask)
{
    TAILQ_REMOVE(&ask->route->asks, ask, entry);
    ask->route->ask_count--;
}

static void ask_free(struct ask *ask)
{
    blob_unref(ask->id);
    blob_unref(ask->request);
    free(ask);
}

static void drop(struct ask *ask)
{
    unlink_ask(ask);
    ask_free(ask);
}

struct ask *ask_find(const struct route *route, uint64_t number)
{
    struct ask *ask;
    TAILQ_FOREACH (ask, &route->asks, entry)
        if (ask->number == number)
            break;
    return ask;
}

struct ask *ask_new(struct route *route, struct span id, struct upstream_call *call,
                    struct upstream_session *session)
{
    if (route->ask_count == ASKS_MAX)
        ask_refuse(TAILQ_FIRST(&route->asks), RPC_INTERNAL_ERROR, "the client did not answer");
    struct ask *ask = xmalloc(sizeof *ask);
    *ask = (struct ask){.route = route,
                        .number = ++route->upstream->last_ask,
                        .id = blob_copy(id),
                        .call = call,
                        .session = session};
    TAILQ_INSERT_TAIL(&route->asks, ask, entry);
    route->ask_count++;
    return ask;
}

void ask_settle(struct ask *ask, struct span result, struct span error)
{
    struct link *link = &ask->route->link;
    unlink_ask(ask);
    if (ask->is_input)
        rounds_take(ask->call, ask->id->bytes, result, error);
    else if (link->transport != NULL)
        link_respond(link, ask->id->bytes, result, error);
    ask_free(ask);
}

void ask_refuse(struct ask *ask, int code, const char *why)
{
    struct buf error = {0};
    log_debug("refused a request from the upstream: %s", why);
    rpc_write_error(&error, code, span_of(why), SPAN_NONE);
    ask_settle(ask, SPAN_NONE, buf_span(&error));
    buf_free(&error);
}

/* On the call's own stream if it has one, else on the session's. A callback may end either. */
static bool reach(struct route *route, uint64_t number, struct span method, struct span params)
{
    const struct upstream_call *call = ask_find(route, number)->call;
    if (call != NULL && call->listener != NULL &&
        call->listener->on_server_request(call->context, number, method, params))
        return true;
    const struct ask *ask = ask_find(route, number);
    return ask != NULL && (call == NULL || call->state != CALL_ABANDONED) &&
           session_is_listening(ask->session) &&
           ask->session->listener->on_server_request(ask->session->context, number, method, params);
}

void ask_client(struct ask *ask, struct span method, struct span params)
{
    struct route *route = ask->route;
    uint64_t number = ask->number;
    if (ask->session == NULL || ask->session->listener == NULL)
        ask_refuse(ask, RPC_UNKNOWN_METHOD, "there is no client with a session to ask for input");
    else if (!abilities_cover(ask->session->caller.capabilities, method, params))
        ask_refuse(ask, RPC_UNKNOWN_METHOD, ASK_UNDECLARED);
    else if (!reach(route, number, method, params) && (ask = ask_find(route, number)) != NULL)
        ask_refuse(ask, RPC_INTERNAL_ERROR, "the client has no stream open on which to ask it");
}

void upstream_answer(struct upstream_session *session, uint64_t number,
                     const struct rpc_message *response)
{
    struct ask *ask = session->route != NULL ? ask_find(session->route, number) : NULL;
    if (ask == NULL || ask->session != session)
        return;
    bool is_error = response->error.n > 0;
    struct blob *json = copy_json(is_error ? response->error : response->result);
    ask_settle(ask, is_error ? SPAN_NONE : json->bytes, is_error ? json->bytes : SPAN_NONE);
    blob_unref(json);
}

void ask_withdraw(struct route *route, struct span id)
{
    struct ask *ask;
    TAILQ_FOREACH (ask, &route->asks, entry)
        if (!ask->is_input && span_equal(ask->id->bytes, id))
            break;
    if (ask == NULL)
        return;
    struct addressee to = {ask->call, ask->session};
    struct buf params = {0};
    buf_printf(&params, "{\"requestId\":%" PRIu64 "}", ask->number);
    drop(ask);
    if (to.session != NULL)
        tell(to, SPAN("\"notifications/cancelled\""), buf_span(&params));
    buf_free(&params);
}

/* Settling one ask may end others, so each search starts afresh. */
static struct ask *first_of(const struct route *route, const struct upstream_call *call,
                            const struct upstream_session *session)
{
    struct ask *ask;
    TAILQ_FOREACH (ask, &route->asks, entry)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
        if (call != NULL ? ask->call == call : ask->session == session)
            break;
    return ask;
}

void asks_refuse_call(struct upstream_call *call)
{
    for (struct ask *ask; (ask = first_of(call->route, call, NULL)) != NULL;) {
        if (ask->is_input)
            drop(ask);
        else
            ask_refuse(ask, RPC_INTERNAL_ERROR, "the client has given up the call");
    }
}

void asks_refuse_session(struct upstream_session *session)
{
    for (struct ask *ask; (ask = first_of(session->route, NULL, session)) != NULL;)
        ask_refuse(ask, RPC_INTERNAL_ERROR, "the client has ended its session");
}

void asks_detach(struct upstream_call *call)
{
    for (struct ask *ask; (ask = first_of(call->route, call, NULL)) != NULL;) {
        if (ask->is_input)
            drop(ask);
        else if (ask->session == NULL)
            ask_refuse(ask, RPC_INTERNAL_ERROR, "the call has ended");
        else
            ask->call = NULL;
    }
}

void asks_forget(struct route *route)
{
    for (struct ask *ask = TAILQ_FIRST(&route->asks), *next; ask != NULL; ask = next) {
        next = TAILQ_NEXT(ask, entry);
        if (!ask->is_input)
            drop(ask);
    }
}
