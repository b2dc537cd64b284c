/*
 * A sign-in: the tokens for one upstream, with all that is needed to renew them, and the file that
 * holds it. These functions block, and are safe on any thread.
 */
#pragma once

#include "config/config.h"

/* It owns its strings, which are NULL where they are unknown. {0} is "not signed in". */
struct sign_in {
    char *url;      /* the upstream; the tokens go to no other */
    char *resource; /* the resource indicator (RFC 8707) */
    char *issuer, *token_endpoint, *revocation_endpoint;
    char *client_id, *auth_method;
    char *client_secret; /* only from dynamic registration; a configured one is never stored */
    char *scope;         /* what was asked for */
    char *granted_scope; /* what was given, if the server said */
    char *wanted_scope;  /* what the upstream has missed since, for the next login to ask for */
    char *access_token, *refresh_token;
    char *account;      /* stands for whoever signed in, in cache keys */
    int64_t issued_ms;  /* Unix time */
    int64_t expires_ms; /* Unix time; 0 if the server did not say */
};

struct sign_in sign_in_copy(const struct sign_in *sign_in);
void sign_in_free(struct sign_in *sign_in); /* leaves it {0} */

/* Replaces a field with a copy of `value`, which may be NULL. */
void sign_in_set(char **field, const char *value);

int64_t sign_in_now_ms(void);

/* When to renew: a minute before it expires, or halfway through a short life. INT64_MAX: never. */
int64_t sign_in_renewal_ms(const struct sign_in *sign_in);

/* The functions below return false, or -1, with the reason in `why`. */

/* No file is not an error: it gives {0}. A file that was made for another url is one. */
bool sign_in_load(struct sign_in *out, const struct upstream_config *config, struct buf *why);

/* Replaces the file atomically, with mode 0600. The caller holds the lock. */
bool sign_in_save(const struct sign_in *sign_in, const char *path, struct buf *why);

/* Waits, for a bounded time, until no other process is changing the file. Makes its directory.
 * Returns a descriptor, and closing it unlocks. */
int sign_in_lock(const char *path, struct buf *why);
