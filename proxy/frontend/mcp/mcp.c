#include "proxy/frontend/common.h"
#include "proxy/frontend/mcp/mcp_request.h"
#include "proxy/frontend/mcp/mcp_response.h"

void channel_open(struct channel *channel)
{
    if (channel->end != NULL)
        LIST_INSERT_HEAD(&channel->mcp->streams, channel, link);
}

void channel_set_session(struct channel *channel, struct session *session)
{
    if (channel->session != NULL && channel->session->stream == channel)
        session_set_stream(channel->session, NULL);
    session_unref(channel->session);
    channel->session = session;
    if (session != NULL && channel->end != NULL)
        session_set_stream(session, channel);
}

void channel_close(struct channel *channel)
{
    for (struct request *r; (r = LIST_FIRST(&channel->requests)) != NULL;) {
        LIST_REMOVE(r, channel_link);
        r->channel = NULL;
        /* Before 2026-07-28, a dropped connection is no cancellation. */
        if (channel->end != NULL || r->era == ERA_MODERN)
            request_cancel(r);
    }
    if (channel->end != NULL)
        LIST_REMOVE(channel, link);
    channel_set_session(channel, NULL);
    blob_unref(channel->identity);
}

struct blob *channel_identity(const struct mcp *mcp, const struct exchange *x)
{
    struct buf headers = {0};
    frontend_write_identity(&headers, mcp->core, x);
    return headers.n > 0 ? blob_take(&headers) : NULL;
}

struct mcp *mcp_new(struct core *core)
{
    struct mcp *mcp = xcalloc(1, sizeof *mcp);
    mcp->core = core;
    TAILQ_INIT(&mcp->by_age);
    tasks_init(&mcp->tasks);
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

size_t mcp_sessions(const struct mcp *mcp)
{
    return mcp->sessions.count;
}

void mcp_drain(struct mcp *mcp)
{
    for (struct request *r = LIST_FIRST(&mcp->requests), *next; r != NULL; r = next) {
        next = LIST_NEXT(r, link);
        if (r->is_subscription)
            request_end_subscription(r);
    }
    for (struct channel *c = LIST_FIRST(&mcp->streams), *next; c != NULL; c = next) {
        next = LIST_NEXT(c, link);
        if (LIST_EMPTY(&c->requests))
            c->end(c);
    }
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
        session_forget(TAILQ_FIRST(&mcp->by_age));
    tasks_free(&mcp->tasks);
    table_free(&mcp->sessions);
    table_free(&mcp->named_streams);
    free(mcp);
}
