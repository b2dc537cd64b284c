/* Writes the messages that we send, with the `_meta` of the era that hears them. No I/O. */
#pragma once

#include "proxy/rpc/message.h"

/* Who speaks. Each is compact JSON, or absent. */
struct speaker {
    struct span capabilities, info, log_level;
};

/* `method` is plain text and `params` compact. Without an id it is a notification. A progress
 * token in `params` is replaced by the id. */
void compose_request(struct buf *out, enum era era, uint64_t id, struct span method,
                     struct span params, const struct speaker *speaker);

void compose_initialize_params(struct buf *out, struct span version, const struct speaker *speaker);

/* One of `result` and `error` is absent. */
void compose_response(struct buf *out, struct span id, struct span result, struct span error);
