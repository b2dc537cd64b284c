/* What a client sends, whatever the transport: one message, or a batch of them. */
#pragma once

#include "proxy/frontend/mcp/channel.h"

struct batch;

/* The channel's `finish` runs once for it, perhaps before this returns. */
void receive(struct channel *channel, struct blob *text);

/* Hands one message's response, or NULL, to its batch if it has one and else to its channel. The
 * channel is NULL if it has closed. */
void receive_finish(struct channel *channel, struct batch *batch, struct span id,
                    const struct rope *response, const struct ending *ending);
