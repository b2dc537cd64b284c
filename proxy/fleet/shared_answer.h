/* Reading and writing the answers in the shared store. No function here runs a callback. */
#pragma once

#include "proxy/fleet/fleet.h"

/* A larger frame would hold up the shared store, and so the whole fleet. */
#define SHARED_FRAME_MAX ((size_t)8 << 20)

/* An answer's place in the fleet's order, which is fixed before the upstream is asked. */
struct fencing_token {
    struct fleet_position position;
    uint64_t fence; /* higher for each later lease; 0 if the answer is only for cursors */
    char key[2 * sizeof(struct key) + 1];
    struct span tags; /* an array of struct key */
};

/* Verifies a reply of `get` or `find`: its frame is intact, has the id that it was stored under,
 * and no purge has selected it. The frame borrows from the reply. */
bool shared_answer_read(struct fleet *fleet, struct frame *frame, const struct redisReply *reply);

/* `key` is the call's, or NULL. Only a token with a key makes the answer the current one. False if
 * the shared store cannot be used; else `done` runs once. */
bool shared_answer_put(struct fleet *fleet, const struct fencing_token *token,
                       const struct key *key, const struct entry *entry,
                       void (*done)(void *context), void *context);
