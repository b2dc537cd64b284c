/*
 * The roots that one connection's server has been given. A server remembers them and answers by
 * them, so they belong in the cache key from the moment that it asks. {0}: it has never asked.
 */
#pragma once

#include "base/key.h"

struct roots {
    bool was_asked, was_given;
    bool is_in_key;
    struct key key;    /* of the roots; random while it is not known which the server is using */
    struct key given;  /* of the last answer */
    uint64_t apply_ms; /* by when the server will have taken up new ones */
};

/* The server has asked for them, or has been told that they changed. */
void roots_unsettle(struct roots *roots, bool is_request);

/* The connection has opened anew, so the server has no roots. Returns whether it had any. */
bool roots_forget(struct roots *roots);

/* The client's result, or absent if the request was refused. */
void roots_settle(struct roots *roots, struct span result);
