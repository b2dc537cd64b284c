/*
 * Marks (store.h): their stored form, and the moves that this process has yet to write.
 *
 * A mark's token is a sum, and a move adds a random number to it. So the moves of several processes
 * commute, a token never returns to an earlier value, and writing a move does not change what the
 * process that made it sees.
 *
 * All marks are one checksummed value. Were each a row, damage could hide one, and the entries
 * that it had ended would come back.
 */
#pragma once

#include <pthread.h>

#include "base/buf.h"
#include "base/key.h"
#include "cache/db.h"

/* A checked copy of the stored marks, as one transaction saw them. */
struct marks {
    size_t txn_id;    /* 0 when there is no store; this process's moves then hold alone */
    struct buf value; /* owned */
};

/* The owner's thread adds and removes moves; the writer's only changes them, under the mutex. */
struct moves {
    pthread_mutex_t mutex;
    struct move *items; /* owned; one for each mark */
    size_t count;
    uint64_t forgotten; /* how many were pruned */
};

/* On the owner's thread. */

uint64_t marks_token(const struct marks *marks, struct moves *moves, const struct key *name);
bool marks_last_saw(const struct marks *marks, struct moves *moves, const struct key *name,
                    const struct key *seen);

/* `seen` is NULL, or becomes the mark's observation. */
void moves_add(struct moves *moves, const struct key *name, const struct key *seen);

/* Forgets what is written. No read may be under way. */
void moves_prune(struct moves *moves);

/* On any thread, under a guard. */

int marks_create(struct txn txn);

/* Costs nothing if `marks` is of this transaction already. */
int marks_read(struct txn txn, struct marks *marks);

/* On the writer's thread. */

bool moves_are_unwritten(struct moves *moves);

/* Adds the unwritten moves to the stored marks. moves_settle() must follow, whatever happens. */
int moves_write(struct moves *moves, struct txn txn);

/* `txn_id` is that of the transaction if it was committed, and else 0. */
void moves_settle(struct moves *moves, size_t txn_id);
