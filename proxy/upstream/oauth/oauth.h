/*
 * The running proxy's side of OAuth: it holds the access token, renews it, follows the token file,
 * and says what a person has to do. It lives on the loop, and never blocks it on the network.
 */
#pragma once

#include <sys/queue.h>

#include "base/blob.h"
#include "proxy/upstream/transport/upstream_context.h"

struct oauth;

/* A request that waits for a token. It lives inside its owner. */
struct oauth_waiter {
    void (*resume)(struct oauth_waiter *waiter); /* runs once, later, unless it has left */
    bool is_waiting;
    TAILQ_ENTRY(oauth_waiter) link;
};

/*
 * NULL if OAuth does not apply, as for a child or an upstream with an Authorization header.
 * `on_login` runs when the token file gains or loses a login, or a missing token arrives.
 */
struct oauth *oauth_new(struct upstream_context *upstream,
                        void (*on_login)(void *context, bool is_another_account), void *context);
void oauth_free(struct oauth *oauth); /* accepts NULL; once the upstream context is idle */

/* Stands for whoever is signed in, and survives a renewal. Empty if nobody is. */
struct span oauth_account(const struct oauth *oauth);

/* The access token, or NULL. A renewal makes a new blob, so pointers tell tokens apart. */
struct blob *oauth_token(const struct oauth *oauth);

/* Why the upstream cannot be used and what to do about it, for people; or "". */
const char *oauth_problem(const struct oauth *oauth);

/* Whether that problem takes a `login`. */
bool oauth_needs_login(const struct oauth *oauth);

/* Before a request. True if the token has expired and a new one is on its way. */
bool oauth_wait_for_token(struct oauth *oauth, struct oauth_waiter *waiter);

/* True if no request should go out, since the client credentials got no token. */
bool oauth_lacks_token(const struct oauth *oauth);

/*
 * After a 401 or 403 to a request that carried `sent`, which may be NULL. The waiter always
 * resumes, and should send again if oauth_token() is then another and this was its first try.
 */
void oauth_handle_denial(struct oauth *oauth, const struct blob *sent, int status,
                         struct span challenges, bool is_first_try, struct oauth_waiter *waiter);

/* For a request that stays denied: the message for its caller, or NULL if OAuth is not the cause.
 */
const char *oauth_explain_denial(struct oauth *oauth, int status, struct span challenges);

/* The upstream has accepted a request that carried `sent`. */
void oauth_note_accepted(struct oauth *oauth, const struct blob *sent);

/* Does nothing to a waiter that is not waiting, and then `oauth` may be NULL. */
void oauth_leave(struct oauth *oauth, struct oauth_waiter *waiter);
