/* What a client sends, whatever the transport: one message, or a batch of them. */
#pragma once

#include "proxy/frontend/mcp/channel.h"

/* The channel's `finish` runs once for it, perhaps before this returns. A large text or a batch is
 * parsed in the worker pool, and later ones may overtake it while it is in the channel's `parsing`.
 */
void receive(struct channel *channel, struct blob *text);

/* Call this when a channel closes. It cancels the channel's requests, except those that a client
 * before 2026-07-28 sent by POST: these run on, and their responses are dropped. */
void receive_close(struct channel *channel);
