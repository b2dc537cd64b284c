/* Named clients: their keys, what they may call, their rate limits, and what is counted of them. */
#pragma once

#include <sys/queue.h>

#include "base/rate.h"
#include "proxy/core/policy/options.h"
#include "proxy/core/policy/settings.h"
#include "proxy/core/policy/stats.h"

enum client_limit { LIMIT_CALLS, LIMIT_UPSTREAM_CALLS, LIMIT_COUNT };

/* It lives as long as the process, so that its counts and limits outlast a reload. */
struct client {
    char *name;
    uint64_t id;                        /* not 0 */
    const struct client_config *config; /* NULL once a reload has removed it */
    struct call_options defaults;
    struct rate rates[LIMIT_COUNT];
    uint64_t buckets[LIMIT_COUNT];
    uint64_t calls[OUTCOME_COUNT], failures, stale_if_error, tokens, limited;
    STAILQ_ENTRY(client) link;
};

/* A key that is valid, or was. It lives as long as the process too. */
struct credential {
    struct client *client; /* NULL for the api_key of [server] */
    char *key;
    size_t size;
    bool is_valid;
    STAILQ_ENTRY(credential) link;
};

struct clients {
    struct settings *settings; /* a reference */
    STAILQ_HEAD(, client) all;
    STAILQ_HEAD(, credential) credentials;
    size_t count;
    bool needs_key;
};

void clients_init(struct clients *clients, struct settings *settings);
void clients_free(struct clients *clients);

/* Adds and revokes keys. True if some client may now call other tools than before. */
bool clients_configure(struct clients *clients, struct settings *settings);

/* NULL if the key is nobody's. The time that this takes does not depend on any key's bytes. */
const struct credential *clients_authenticate(const struct clients *clients, struct span key);

/* Whether a request that showed this credential, or none (NULL), may go on. */
static inline bool clients_admit(const struct clients *clients, const struct credential *credential)
{
    return credential != NULL ? credential->is_valid : !clients->needs_key;
}

static inline struct client *client_of(const struct credential *credential)
{
    return credential != NULL ? credential->client : NULL;
}

/* In these three, a NULL client is a caller without a name, who has every right. */
bool client_is_admin(const struct client *client);
bool client_is_restricted(const struct client *client);
bool client_may_call(const struct client *client, struct span endpoint);

/*
 * `allow` for all that is no tool call. Resources and prompts are named in it as `resource:URI` and
 * `prompt:NAME`, with globs, and `*` alone allows everything.
 */

/* Whether the client may send this request. One of a method that we do not know is refused. */
bool client_may_request(const struct client *client, struct span method, struct span params);

/* Whether the client may get this notification. Its method is a JSON string. */
bool client_may_hear(const struct client *client, struct span method, struct span params);

/* Writes a list of resources, templates or prompts less those that the client may not use. False,
 * with nothing written, if the result stays as it is. */
bool client_filter_list(const struct client *client, struct span method, struct span result,
                        struct buf *out);

/* Logs why a request was refused, within a bound on the rate of such lines. */
PRINTF(2) void client_log_refusal(const struct client *client, const char *format, ...);
