#include "proxy/frontend/mcp/mcp.h"

#include "proxy/frontend/common.h"
#include "proxy/frontend/mcp/mcp_request.h"
#include "proxy/frontend/mcp/mcp_response.h"

struct mcp *mcp_new(struct core *core)
{
    struct mcp *mcp = xcalloc(1, sizeof *mcp);
    mcp->core = core;
    TAILQ_INIT(&mcp->by_age);
    return mcp;
}

void mcp_refuse(struct exchange *x, int status, const char *why)
{
    struct rope message = {0};
    response_write_error(&message, SPAN_NONE,
                         status >= 500 ? RPC_INTERNAL_ERROR : RPC_INVALID_REQUEST, span_of(why),
                         SPAN_NONE);
    http_reply(x, status, TYPE_JSON, &message);
    rope_free(&message);
}

bool mcp_check_post(struct exchange *x)
{
    if (http_field_lists(&x->request, "Content-Type", TYPE_JSON))
        return true;
    mcp_refuse(x, 415, "the Content-Type must be application/json");
    return false;
}

void mcp_refuse_method(struct exchange *x, const char *allowed)
{
    http_add_header(x, "Allow", span_of(allowed));
    mcp_refuse(x, 405, "the method is not allowed here");
}

size_t mcp_sessions(const struct mcp *mcp)
{
    return mcp->sessions.count;
}

void mcp_drain(struct mcp *mcp)
{
    for (struct mcp_request *r = LIST_FIRST(&mcp->requests), *next; r != NULL; r = next) {
        next = LIST_NEXT(r, link);
        if (r->is_subscription)
            request_end_subscription(r);
    }
    for (struct channel *c = LIST_FIRST(&mcp->streams), *next; c != NULL; c = next) {
        next = LIST_NEXT(c, link);
        if (LIST_EMPTY(&c->requests) && LIST_EMPTY(&c->parsing))
            c->end(c);
    }
}

void mcp_end_revoked(struct mcp *mcp)
{
    const struct clients *clients = &mcp->core->clients;
    for (struct channel *c = LIST_FIRST(&mcp->streams), *next; c != NULL; c = next) {
        next = LIST_NEXT(c, link);
        if (!clients_admit(clients, c->credential))
            c->end(c);
    }
    for (struct mcp_request *r = LIST_FIRST(&mcp->requests), *next; r != NULL; r = next) {
        next = LIST_NEXT(r, link);
        const struct client *client = client_of(r->credential);
        if (r->is_subscription && !clients_admit(clients, r->credential))
            request_end_subscription(r);
        else if (client != NULL && client->config == NULL)
            request_cancel(r);
    }
    /* A session may hold a child, or a session at the upstream. */
    for (struct session *s = TAILQ_FIRST(&mcp->by_age), *next; s != NULL; s = next) {
        next = TAILQ_NEXT(s, link);
        if (s->client != NULL && s->client->config == NULL)
            session_free(s);
    }
    for (const struct client *c = STAILQ_FIRST(&clients->all); c != NULL; c = STAILQ_NEXT(c, link))
        if (c->config == NULL)
            upstream_forget_client(mcp->core->upstream, c->id);
}

bool mcp_is_idle(const struct mcp *mcp)
{
    return LIST_EMPTY(&mcp->requests);
}

void mcp_free(struct mcp *mcp)
{
    while (!LIST_EMPTY(&mcp->requests))
        request_cancel(LIST_FIRST(&mcp->requests));
    while (!TAILQ_EMPTY(&mcp->by_age))
        session_free(TAILQ_FIRST(&mcp->by_age));
    table_free(&mcp->sessions);
    table_free(&mcp->named_streams);
    free(mcp);
}
