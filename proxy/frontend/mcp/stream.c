#include "proxy/frontend/mcp/stream.h"

#include "proxy/frontend/mcp/receive.h"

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

struct stream *stream_open(struct mcp *mcp, struct exchange *x)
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
    return stream;
}
