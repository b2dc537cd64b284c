/* The address of the shared store: redis://[USER:PASSWORD@]HOST[:PORT][/DB], or unix:PATH. */
#pragma once

#include "config/value.h"

/* It owns its strings, which are NULL where the address has none. */
struct shared_url {
    char *host; /* without brackets; NULL for a unix socket */
    char *path;
    char *user, *password;
    unsigned port, db;
    bool has_tls;
    char *shown; /* the address without the user and the password, for messages */
};

extern const struct value_type TYPE_SHARED_URL;

/* Returns what is wrong, in words that never quote the text, or NULL. Free `url` in either case. */
const char *shared_url_parse(struct shared_url *url, struct span text);
void shared_url_free(struct shared_url *url);
