#include "proxy/frontend/mcp/channel.h"

#include "base/memory.h"
#include "proxy/frontend/common.h"
#include "proxy/frontend/mcp/mcp_response.h"

void channel_open(struct channel *channel)
{
    if (channel->end != NULL)
        LIST_INSERT_HEAD(&channel->mcp->streams, channel, link);
}

struct blob *channel_identity(const struct mcp *mcp, const struct exchange *x)
{
    struct buf headers = {0};
    frontend_write_identity(&headers, mcp->core, x);
    return headers.n > 0 ? blob_take(&headers) : NULL;
}

static void add_to_batch(struct batch *batch, struct span id, const struct rope *response)
{
    struct buf *text = &batch->responses.text;
    buf_add_char(text, text->n == 0 ? '[' : ',');
    struct span refusal = SPAN_NONE;
    if (text->n >= batch->room)
        refusal = SPAN("the batch's responses are larger than max_response allows");
    else if (!memory_has_room_beside(batch->charged, rope_size(response)))
        refusal = SPAN(MEMORY_REFUSAL ". The request has run, but its response was dropped");
    if (refusal.n > 0)
        response_write_error(&batch->responses, id, RPC_INTERNAL_ERROR, refusal, SPAN_NONE);
    else
        rope_flatten(text, response);
    memory_recharge(&batch->charged, text->n);
}

void channel_respond(struct channel *channel, struct batch *batch, struct span id,
                     const struct rope *response, const struct response_info *info)
{
    if (batch == NULL) {
        if (channel != NULL)
            channel->finish(channel, response, info);
        return;
    }
    if (response != NULL)
        add_to_batch(batch, id, response);
    if (--batch->pending > 0)
        return;
    bool has_any = batch->responses.text.n > 0;
    buf_add_char(&batch->responses.text, ']');
    /* As a blob, it need not be copied for a client that cannot take it all at once. */
    memory_release(batch->charged);
    struct blob *text = blob_take(&batch->responses.text);
    rope_refer(&batch->responses, text->bytes, text);
    if (channel != NULL)
        channel->finish(channel, has_any ? &batch->responses : NULL,
                        &(struct response_info){.status = 200});
    rope_free(&batch->responses);
    blob_unref(text);
    free(batch);
}
