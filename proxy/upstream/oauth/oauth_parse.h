/*
 * Reads what the upstream and its authorization server say. No I/O. None of it is trusted: each
 * function that can refuse returns false, and adds the reason to `why`.
 */
#pragma once

#include <jansson.h>

#include "proxy/upstream/oauth/sign_in.h"

/* The Bearer challenge (RFC 6750) among the values of WWW-Authenticate. It owns its strings. */
struct challenge {
    bool is_bearer;
    char *error, *scope, *resource_metadata; /* or NULL */
};

struct challenge challenge_parse(struct span values);
void challenge_free(struct challenge *challenge);

/* Adds to the space-separated `*scope` those of `more` that it lacks, within a bound on its length.
 * Either may be NULL. Returns whether any was added. */
bool oauth_scope_add(char **scope, const char *more);

/* A member that is a string and is not empty, or NULL. */
const char *oauth_member(const json_t *object, const char *name);

/* Whether a member is an array that holds this string. */
bool oauth_lists(const json_t *object, const char *name, const char *item);

/* Whether a request may go there: by HTTPS, and to loopback only if the upstream is there too. */
bool oauth_check_address(const char *what, const char *address, const char *upstream_url,
                         struct buf *why);

/* Protected resource metadata (RFC 9728) must describe this upstream, and name a server. */
bool oauth_check_resource(const json_t *metadata, const char *upstream_url, struct buf *why);

bool oauth_same_origin(const char *url, const char *other);

/* A last "/" does not count, since the metadata is at the same address either way. */
bool oauth_same_issuer(const char *issuer, const char *other);

/* Authorization server metadata (RFC 8414) must have usable endpoints, and name as its issuer the
 * configured one, or else the `address` for which it was fetched. */
bool oauth_check_server(const json_t *metadata, const char *address,
                        const struct upstream_config *config, struct buf *why);

/* Takes the tokens from a successful reply. A reply without a refresh token keeps the old one. */
bool oauth_take_tokens(struct sign_in *sign_in, const json_t *reply, int64_t now_ms,
                       struct buf *why);

/* A name for whoever was given this access token, as hex. The caller frees it. */
char *oauth_account_of(const struct sign_in *sign_in);

enum redirect_verdict {
    REDIRECT_UNRELATED, /* it does not belong to this login, which should go on waiting */
    REDIRECT_REFUSED,
    REDIRECT_GRANTED,
};

/* Judges the query that the browser came back with. `out` gains the code, or why it was refused. */
enum redirect_verdict oauth_check_redirect(struct span query, const char *state,
                                           const json_t *server, struct buf *out);
