/*
 * The thread that does all that can block: it writes, evicts, and replaces a store that is damaged
 * or gone. The functions here are for the owner's thread. Only the first and writer_stop() wait
 * for more than a mutex that nobody holds across I/O.
 */
#pragma once

#include <sys/queue.h>

#include "cache/change.h"

struct job {
    struct frame frame; /* of a put; without an id, it removes what its key leads to */
    struct scan *scan;  /* of a scan; borrowed */
    uint64_t number;    /* higher for each later job */
    void (*done)(void *context, bool stored);
    void *context;
    bool is_purge; /* as for store_remove() */
    bool stored;
    unsigned retries;
    STAILQ_ENTRY(job) link;
};

STAILQ_HEAD(jobs, job);

struct writer;

/* Opens the store before it returns. */
struct writer *writer_start(const struct store_options *options);

/* Finishes the queued jobs, or after a time fails them. Later jobs fail at once. */
void writer_stop(struct writer *writer);
void writer_free(struct writer *writer);

struct shared *writer_shared(struct writer *writer);

/* These own the job until writer_take_finished(). writer_invalidate() accepts NULL. */
void writer_add(struct writer *writer, struct job *job);
void writer_invalidate(struct writer *writer, struct job *job);
void writer_take_finished(struct writer *writer, struct jobs *finished);

void writer_set_max_size(struct writer *writer, uint64_t max_size);

/* Passes on what went wrong in a read. On any thread. */
void writer_read_failed(struct writer *writer, int rc);

/*
 * Does what needs both threads out of the map: resizing it, and giving up a file. No read may be
 * under way. Returns the store to read until the next call, or NULL.
 */
const struct db *writer_sync(struct writer *writer);

/* On any thread: lends the store to read, or returns NULL. Until it is given back, a writer_sync()
 * that has to resize the map or give up the file waits. */
const struct db *writer_borrow(struct writer *writer);
void writer_give_back(struct writer *writer);

/* Fills in all but `entries`, `bytes` and `usable`. */
struct store_usage writer_usage(struct writer *writer);
