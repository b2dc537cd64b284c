/* A policy is an endpoint's rule, made ready for calls. It never changes; any thread may read it.
 */
#pragma once

#include "cache/store.h"
#include "proxy/core/settings.h"
#include "proxy/core/stats.h"

struct policy {
    unsigned references;
    char *name;
    struct settings *settings; /* a reference */
    struct stats *stats;       /* the loop thread's; they outlive every policy */
    struct rule rule;
    struct normalize_rules normalize;
    struct key salt; /* the upstream, the name, and the settings that change `data` */
    struct key write_mark, *watch_marks;
    bool is_unlisted; /* so that no glob in `invalidates` can find it by name */
};

struct policy *policy_new(struct settings *settings, struct span name, bool writes,
                          struct stats *stats);
struct policy *policy_ref(struct policy *policy);
void policy_unref(struct policy *policy); /* accepts NULL */

/* How long an answer with this error code (0 for a success) may be served. */
struct lifetimes policy_lifetimes(const struct policy *policy, int code);

/* The endpoint's marks as they stand now. */
struct generations policy_stamps(const struct policy *policy, struct store *store);

/* The marks that `invalidates` and a watch move. All unlisted tools also have that of "". */
struct key policy_write_mark(const struct config *config, const char *endpoint);
struct key policy_watch_mark(const struct config *config, const struct watch_config *watch);
