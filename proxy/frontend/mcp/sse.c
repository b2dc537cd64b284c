/*
 * Channels that are long-lived event streams: a session's GET on /mcp, and the HTTP+SSE transport
 * of 2024-11-05, in which all messages go out on one stream, and come in by POST.
 */
#include <sodium.h>

#include "proxy/frontend/common.h"
#include "proxy/frontend/mcp/channel.h"
#include "proxy/frontend/mcp/mcp.h"
#include "proxy/frontend/paths.h"
#include "proxy/loop/work.h"

#define NAME_PARAMETER "sessionId="

struct stream {
    struct channel channel;
    struct exchange *x;
    char name[33]; /* empty, or its key among the named streams */
    struct table_node node;
};

static bool send_event(struct channel *channel, const struct rope *message)
{
    http_stream_send(CONTAINER_OF(channel, struct stream, channel)->x, "message", message);
    return true;
}

static void finish(struct channel *channel, const struct rope *response,
                   const struct response_info *info)
{
    (void)info;
    if (response != NULL)
        send_event(channel, response);
}

static void stream_free(void *context)
{
    struct stream *stream = context;
    if (stream->name[0] != '\0')
        table_remove(&stream->channel.mcp->named_streams, &stream->node);
    receive_close(&stream->channel);
    free(stream);
}

static void end(struct channel *channel)
{
    struct stream *stream = CONTAINER_OF(channel, struct stream, channel);
    http_stream_end(stream->x);
    stream_free(stream);
}

struct channel *channel_open_stream(struct mcp *mcp, struct exchange *x)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    stream->x = x;
    stream->channel = (struct channel){.send = send_event,
                                       .finish = finish,
                                       .end = end,
                                       .mcp = mcp,
                                       .credential = x->credential,
                                       .identity = channel_identity(mcp, x)};
    channel_open(&stream->channel);
    x->on_abort = stream_free;
    x->context = stream;
    http_stream_begin(x);
    return &stream->channel;
}

void mcp_serve_sse(struct mcp *mcp, struct exchange *x)
{
    if (x->request.method != HTTP_GET) {
        mcp_refuse_method(x, "GET");
        return;
    }
    if (mcp->named_streams.count >= mcp->core->settings->config->server.max_sessions) {
        mcp_refuse(x, 503, "more sessions are in use than max_sessions allows");
        return;
    }
    struct span prefix;
    if (!route_prefix(&prefix, mcp->core->settings->config, &x->request)) {
        mcp_refuse(x, 400, BAD_PREFIX);
        return;
    }
    struct stream *stream = CONTAINER_OF(channel_open_stream(mcp, x), struct stream, channel);
    uint8_t random[sizeof stream->name / 2];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(stream->name, sizeof stream->name, random, sizeof random);
    table_add(&mcp->named_streams, &stream->node, span_of(stream->name));

    struct rope endpoint = {0};
    buf_printf(&endpoint.text, "%.*s/messages?" NAME_PARAMETER "%s", SPAN_ARG(prefix),
               stream->name);
    http_stream_send(x, "endpoint", &endpoint);
    rope_free(&endpoint);
}

/* The stream's calls carry its forwarded headers and its client's rights, so nobody else may post
 * to it. */
static struct stream *stream_of(struct mcp *mcp, const struct exchange *x)
{
    struct table_node *node = NULL;
    for (struct span query = x->request.query; query.n > 0 && node == NULL;) {
        struct span parameter = span_cut(&query, '&');
        if (span_starts(parameter, NAME_PARAMETER))
            node = table_find(&mcp->named_streams, span_after(parameter, strlen(NAME_PARAMETER)));
    }
    if (node == NULL)
        return NULL;
    struct stream *stream = CONTAINER_OF(node, struct stream, node);
    struct blob *identity = channel_identity(mcp, x);
    bool is_same = span_equal(blob_span(identity), blob_span(stream->channel.identity));
    blob_unref(identity);
    return is_same && client_of(x->credential) == client_of(stream->channel.credential) ? stream
                                                                                        : NULL;
}

void mcp_serve_messages(struct mcp *mcp, struct exchange *x)
{
    struct stream *stream = stream_of(mcp, x);
    if (x->request.method != HTTP_POST) {
        mcp_refuse_method(x, "POST");
    } else if (stream == NULL) {
        mcp_refuse(x, 404, "no stream from /sse has this sessionId");
    } else if (!mcp_check_post(x)) {
        return;
    } else if (!work_is_large(x->request.body.n) && /* a large one gets its error on the stream */
               js_parse(buf_span(&x->request.body), JS_ANY_DEPTH, NULL).error != JS_OK) {
        mcp_refuse(x, 400, "the message is not JSON");
    } else {
        struct blob *text = blob_take(&x->request.body);
        stream->channel.cache_use = frontend_cache_use(x);
        http_reply(x, 202, NULL, NULL);
        receive(&stream->channel, text);
        blob_unref(text);
    }
}
