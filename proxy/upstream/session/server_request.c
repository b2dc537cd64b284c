#include "proxy/upstream/session/server_request.h"

#include <inttypes.h>

#include "proxy/upstream/session/capabilities.h"

enum { REQUESTS_MAX = 1024 };

static void drop(struct server_request *request)
{
    TAILQ_REMOVE(&request->backend->set->requests, request, entry);
    request->backend->request_count--;
    blob_unref(request->id);
    blob_unref(request->text);
    free(request);
}

struct server_request *server_request_find(const struct backends *set, uint64_t number)
{
    struct server_request *request;
    TAILQ_FOREACH (request, &set->requests, entry)
        if (request->number == number)
            break;
    return request;
}

struct server_request *server_request_new(struct backend *backend, struct span id,
                                          struct recipient *call, struct upstream_session *session)
{
    if (backend->request_count == REQUESTS_MAX) {
        struct server_request *oldest = TAILQ_FIRST(&backend->set->requests);
        while (oldest->backend != backend)
            oldest = TAILQ_NEXT(oldest, entry);
        server_request_refuse(oldest, RPC_INTERNAL_ERROR, "the client did not answer");
    }
    struct server_request *request = xmalloc(sizeof *request);
    *request = (struct server_request){.backend = backend, .call = call, .session = session};
    request->number = ++backend->set->last_server_request;
    request->id = blob_copy(id);
    TAILQ_INSERT_TAIL(&backend->set->requests, request, entry);
    backend->request_count++;
    return request;
}

void server_request_settle(struct server_request *request, struct span result, struct span error)
{
    struct server_request settled = *request; /* `on_input` must not find it in the list */
    struct rpc_client *rpc = &request->backend->conn->rpc;
    blob_ref(settled.id);
    if (settled.is_for_roots) {
        roots_settle(&settled.backend->roots, result);
        settled.backend->set->roots_changes++;
    }
    drop(request);
    if (settled.on_input != NULL)
        settled.on_input(settled.call, settled.id->bytes, result, error);
    else if (rpc->transport != NULL)
        rpc_client_respond(rpc, settled.id->bytes, result, error);
    blob_unref(settled.id);
}

void server_request_refuse(struct server_request *request, int code, const char *why)
{
    struct buf error = {0};
    log_debug("refused a request from the upstream: %s", why);
    rpc_write_error(&error, code, span_of(why), SPAN_NONE);
    server_request_settle(request, SPAN_NONE, buf_span(&error));
    buf_free(&error);
}

/* On the call's own stream if it has one, else on the session's. A callback may end either. */
static bool reach(const struct backends *set, uint64_t number, struct span method,
                  struct span params)
{
    const struct recipient *call = server_request_find(set, number)->call;
    if (call != NULL && call->listener != NULL &&
        call->listener->on_server_request(call->context, number, method, params))
        return true;
    const struct server_request *request = server_request_find(set, number);
    if (request == NULL || !session_is_listening(request->session))
        return false;
    const struct recipient *session = &request->session->recipient;
    return session->listener->on_server_request(session->context, number, method, params);
}

void server_request_forward(struct server_request *request, struct span method, struct span params)
{
    const struct backends *set = request->backend->set;
    uint64_t number = request->number;
    if (request->session == NULL || request->session->recipient.listener == NULL)
        server_request_refuse(request, RPC_UNKNOWN_METHOD,
                              "there is no client with a session to ask for input");
    else if (!capabilities_cover(request->session->caller.capabilities, method, params))
        server_request_refuse(request, RPC_UNKNOWN_METHOD, CAPABILITY_UNDECLARED);
    else if (!reach(set, number, method, params) &&
             (request = server_request_find(set, number)) != NULL)
        server_request_refuse(request, RPC_INTERNAL_ERROR,
                              "the client has no stream open on which to ask it");
}

void server_request_withdraw(struct backend *backend, struct span id)
{
    struct server_request *request;
    TAILQ_FOREACH (request, &backend->set->requests, entry)
        if (request->backend == backend && request->on_input == NULL &&
            span_equal(request->id->bytes, id))
            break;
    if (request == NULL)
        return;
    struct buf params = {0};
    buf_printf(&params, "{\"requestId\":%" PRIu64 "}", request->number);
    struct server_request was = *request;
    drop(request);
    if (was.session != NULL)
        recipient_notify(was.call, was.session, SPAN("\"notifications/cancelled\""),
                         buf_span(&params));
    buf_free(&params);
}

/* Settling one request may end others, so each search starts afresh. */
static struct server_request *first_of(const struct backends *set, const struct recipient *call,
                                       const struct upstream_session *session)
{
    struct server_request *request;
    TAILQ_FOREACH (request, &set->requests, entry)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
        if (call != NULL ? request->call == call : request->session == session)
            break;
    return request;
}

void server_requests_refuse_session(struct upstream_session *session)
{
    for (struct server_request *request;
         (request = first_of(session->backends, NULL, session)) != NULL;)
        server_request_refuse(request, RPC_INTERNAL_ERROR, "the client has ended its session");
}

void server_requests_detach(struct backends *set, const struct recipient *call, bool is_cancelled)
{
    for (struct server_request *request; (request = first_of(set, call, NULL)) != NULL;) {
        if (request->on_input != NULL)
            drop(request);
        else if (is_cancelled)
            server_request_refuse(request, RPC_INTERNAL_ERROR, "the client has given up the call");
        else if (request->session == NULL)
            server_request_refuse(request, RPC_INTERNAL_ERROR, "the call has ended");
        else
            request->call = NULL;
    }
}

void server_requests_forget(struct backend *backend)
{
    for (struct server_request *request = TAILQ_FIRST(&backend->set->requests), *next;
         request != NULL; request = next) {
        next = TAILQ_NEXT(request, entry);
        if (request->backend == backend && request->on_input == NULL)
            drop(request);
    }
}

void server_requests_move(struct backend *from, struct backend *to)
{
    struct server_request *request;
    TAILQ_FOREACH (request, &from->set->requests, entry)
        if (request->backend == from)
            request->backend = to;
    to->request_count += from->request_count;
    from->request_count = 0;
}
