/*
 * One change to the token file, made under its lock so that processes take turns. It blocks, so a
 * worker thread runs it. If another process has renewed the tokens meanwhile, those are taken.
 */
#pragma once

#include "proxy/upstream/oauth/grant.h"

struct renewal {
    const struct upstream_config *config;

    /* Goes in as this process knows it, and comes out as it is now. */
    struct sign_in sign_in;
    bool is_unsaved; /* the file could not be written, so it is older than `sign_in` */

    char *missing_scope; /* owned. If set, it is only noted for the next login */

    bool has_succeeded;
    struct buf problem; /* why no token was issued, or why it could not be saved */
};

void renewal_run(struct renewal *renewal);
void renewal_free(struct renewal *renewal);

/* Loads the file, and gives {0} if it holds a client's token instead of a person's login. */
bool renewal_load_login(struct sign_in *out, const struct upstream_config *config, struct buf *why);
