/* Streamable HTTP, in both eras. */
#include "proxy/frontend/common.h"
#include "proxy/frontend/mcp/mcp.h"
#include "proxy/frontend/mcp/mcp_request.h"

#define TYPE_EVENTS "text/event-stream"

/* The reply to one POST. It becomes an event stream only once there is an event to send or the
 * call has been silent for long, so that an error can still have its status. */
struct post_reply {
    struct channel channel;
    struct exchange *x;
    bool accepts_json;
};

static bool accepts(const struct exchange *x, const char *type)
{
    return http_field_lists(&x->request, "Accept", type);
}

static bool accepts_json(const struct exchange *x)
{
    return accepts(x, TYPE_JSON) || accepts(x, "*/*") || accepts(x, "application/*") ||
           http_field(&x->request, "Accept").n == 0;
}

static void post_free(void *context)
{
    struct post_reply *post = context;
    receive_close(&post->channel);
    free(post);
}

/* The headers go out now, so those that a response would have brought cannot follow. */
static void begin_stream(struct post_reply *post)
{
    const struct mcp_request *request = LIST_FIRST(&post->channel.requests);
    if (request != NULL && request->is_initialize && request->session != NULL)
        http_add_header(post->x, "Mcp-Session-Id", span_of(request->session->id));
    http_stream_begin(post->x);
}

static void on_silence(struct exchange *x)
{
    begin_stream(x->context);
    http_stream_keep_alive(x);
}

static bool send_event(struct channel *channel, const struct rope *message)
{
    struct post_reply *post = CONTAINER_OF(channel, struct post_reply, channel);
    struct exchange *x = post->x;
    if (!x->is_streaming) {
        const struct mcp_request *request = LIST_FIRST(&channel->requests);
        if (!accepts(x, TYPE_EVENTS) && (request == NULL || !request->is_subscription))
            return false;
        begin_stream(post);
    }
    http_stream_send(x, "message", message);
    return true;
}

static void finish(struct channel *channel, const struct rope *response,
                   const struct response_info *info)
{
    struct post_reply *post = CONTAINER_OF(channel, struct post_reply, channel);
    struct exchange *x = post->x;
    if (info->session_id != NULL)
        http_add_header(x, "Mcp-Session-Id", span_of(info->session_id));
    if (info->served != NULL)
        frontend_add_headers(x, info->served);

    if (response != NULL && (x->is_streaming || (info->status == 200 && !post->accepts_json)))
        send_event(channel, response);
    else if (response == NULL && channel->had_request && !x->is_streaming)
        http_stream_begin(
            x); /* it was cancelled, and 202 is only for notifications and responses */
    if (x->is_streaming)
        http_stream_end(x);
    else if (response != NULL)
        http_reply(x, info->status, TYPE_JSON, response);
    else
        http_reply(x, 202, NULL, NULL);
    post_free(post);
}

static bool is_modern(const struct exchange *x)
{
    return span_is(http_field(&x->request, "MCP-Protocol-Version"), MCP_MODERN);
}

/* Sets a reference to the request's session, or NULL if it names none. False if it has refused. */
static bool find_session(struct session **session, struct mcp *mcp, struct exchange *x,
                         const struct blob *identity)
{
    struct span id = http_field(&x->request, "Mcp-Session-Id");
    bool is_unknown;
    *session = NULL;
    if (id.n == 0 || is_modern(x))
        return true;
    *session = session_find(mcp, client_of(x->credential), id, blob_span(identity), &is_unknown);
    if (*session == NULL && is_unknown)
        mcp_refuse(x, 404, "there is no such session; send initialize without Mcp-Session-Id");
    else if (*session == NULL)
        mcp_refuse(x, 503, "more sessions are in use than max_sessions allows");
    return *session != NULL;
}

static void serve_post(struct mcp *mcp, struct exchange *x, struct session *session,
                       struct blob *identity)
{
    if (!mcp_check_post(x))
        return;
    /* This is how the specification and the SDKs spell it. */
    bool takes_both = span_is(http_field(&x->request, "Accept"), TYPE_JSON ", " TYPE_EVENTS);
    bool takes_json = takes_both || accepts_json(x);
    bool takes_events = takes_both || accepts(x, TYPE_EVENTS);
    if (!takes_json && !takes_events) {
        mcp_refuse(x, 406, "Accept must list " TYPE_JSON " and " TYPE_EVENTS);
        return;
    }
    struct post_reply *post = xmalloc(sizeof *post);
    *post = (struct post_reply){.x = x,
                                .accepts_json = takes_json,
                                .channel = {.send = send_event,
                                            .finish = finish,
                                            .mcp = mcp,
                                            .session = session_ref(session),
                                            .identity = blob_ref(identity),
                                            .http = &x->request,
                                            .credential = x->credential,
                                            .needs_response = !takes_events,
                                            .cache_use = frontend_cache_use(x)}};
    x->on_abort = post_free;
    x->context = post;
    if (takes_events)
        http_on_silence(x, on_silence);
    struct blob *text = blob_take(&x->request.body);
    receive(&post->channel, text);
    blob_unref(text);
}

static void serve_session(struct mcp *mcp, struct exchange *x, struct session *session)
{
    struct span version = http_field(&x->request, "MCP-Protocol-Version");
    enum revision revision;
    if (version.p != NULL && !revision_find(version, &revision)) {
        mcp_refuse(x, 400, "the MCP-Protocol-Version is none that is supported");
    } else if (x->request.method == HTTP_DELETE) {
        session_delete(session);
        http_reply(x, 200, NULL, NULL);
    } else {
        session_attach(channel_open_stream(mcp, x), session_ref(session));
    }
}

void mcp_serve(struct mcp *mcp, struct exchange *x)
{
    llhttp_method_t method = x->request.method;
    struct blob *identity = channel_identity(mcp, x);
    struct session *session;
    if (find_session(&session, mcp, x, identity)) {
        if (method == HTTP_POST)
            serve_post(mcp, x, session, identity);
        else if (session != NULL && (method == HTTP_GET || method == HTTP_DELETE))
            serve_session(mcp, x, session);
        else
            mcp_refuse_method(x, session != NULL ? "GET, POST, DELETE" : "POST");
    }
    session_unref(session);
    blob_unref(identity);
}
