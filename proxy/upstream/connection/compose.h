/* Writes the messages that we send, with the `_meta` of the era of the receiver. No I/O. */
#pragma once

#include "proxy/rpc/message.h"

/* What a request says about its client. Each is compact JSON, or absent. */
struct client_meta {
    struct span capabilities, info, log_level;
};

/* `method` is plain text and `params` compact. Without an id it is a notification. A progress
 * token in `params` is replaced by the id, and its arguments by `arguments` if those are present.
 */
void compose_request(struct buf *out, enum era era, uint64_t id, struct span method,
                     struct span params, struct span arguments, const struct client_meta *client);

void compose_initialize_params(struct buf *out, struct span version,
                               const struct client_meta *client);

/* One of `result` and `error` is absent. */
void compose_response(struct buf *out, struct span id, struct span result, struct span error);
