/* Opens a conversation on a link's transport, in whichever era its dialect allows. */
#pragma once

#include "proxy/upstream/connection/connection.h"

/*
 * `done` gets the result of initialize or server/discover, with the transport's era and version
 * set; or NULL and a fault. It runs once for each start, later, unless the handshake is stopped.
 */
struct handshake *handshake_new(struct link *link,
                                void (*done)(struct link *link, struct blob *greeting,
                                             const struct fault *fault));
void handshake_start(struct handshake *handshake);
void handshake_stop(struct handshake *handshake);
void handshake_free(struct handshake *handshake);
