/* What the owner gives the store and learns from it. The writer thread needs both as well. */
#pragma once

#include "cache/entry.h"

struct store_options {
    const char *dir; /* made if missing */
    uint64_t max_size;
    void (*report)(void *context, const char *problem); /* on the owner's thread, once a cause */
    void (*wake)(void *context); /* on any thread: asks the owner to call store_poll() */
    void *context;
    const char *state_dir; /* for directory_mark_outdated(), or NULL */
};

/* A write that the upstream may still carry out, which would change the answers with this tag. */
struct write_intent {
    char tag[TAG_ID_SIZE];
    uint64_t left_ms; /* after which it is taken to be over */
};

struct store_usage {
    uint64_t entries, bytes, max_size;
    uint64_t evictions, failed_writes; /* by this process */
    bool usable;
};
