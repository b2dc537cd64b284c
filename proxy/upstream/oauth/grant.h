/*
 * The requests to an authorization server. Each blocks, and on failure adds a reason to `why` that
 * holds no token or secret.
 */
#pragma once

#include "proxy/upstream/oauth/discovery.h"
#include "proxy/upstream/oauth/sign_in.h"

/*
 * Starts a new sign-in: its server, its scope and, if one is configured, its client. `previous` is
 * what the token file held, or {0}.
 */
bool grant_prepare(struct sign_in *out, const struct sign_in *previous,
                   const struct discovery *discovery, const struct upstream_config *config,
                   struct buf *why);

/* Dynamic client registration (RFC 7591). */
bool grant_register(struct sign_in *sign_in, const json_t *server, const char *redirect_uri,
                    const struct upstream_config *config, struct buf *why);

/* These three put new tokens in the sign-in. A refresh token that is refused for good is erased. */
bool grant_by_code(struct sign_in *sign_in, const char *code, const char *verifier,
                   const char *redirect_uri, const struct upstream_config *config, struct buf *why);
bool grant_by_refresh(struct sign_in *sign_in, const struct upstream_config *config,
                      struct buf *why);

/* Does the discovery too, and replaces the whole sign-in. */
bool grant_by_client_credentials(struct sign_in *sign_in, const struct upstream_config *config,
                                 struct buf *why);

#define GRANT_CLIENT_PREFIX "client " /* starts the account of a client, and never a person's */

/* The account of the configured client, which is known before it has a token. To be freed. */
char *grant_client_account(const struct upstream_config *config);

/* RFC 7009. The sign-in must have a revocation endpoint. */
bool grant_revoke(struct sign_in *sign_in, const struct upstream_config *config, struct buf *why);
