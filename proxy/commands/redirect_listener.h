/*
 * Waits for the browser to come back from the authorization server: to a port on loopback, or, on a
 * host without a browser, as an address that is pasted into standard input. It blocks.
 */
#pragma once

#include "proxy/upstream/oauth/oauth_parse.h"

struct redirect_listener {
    char *uri; /* owned */
    int fd;    /* -1 if the address is not on this machine, so that it can only be pasted */
};

/* `uri` is the configured redirect_uri, or NULL for any free port. Close the listener either way.
 */
bool redirect_listen(struct redirect_listener *listener, const char *uri, struct buf *why);
void redirect_close(struct redirect_listener *listener);

/* `out` gains the authorization code, or on failure the reason. Gives up after ten minutes. */
bool redirect_await(const struct redirect_listener *listener, const char *state,
                    const json_t *server, struct buf *out);
