/*
 * A policy is all that decides how one tool, or one other method, is served: its rule from the
 * configuration, with what is compiled from it. It never changes, so any thread may read it.
 */
#pragma once

#include "cache/store.h"
#include "proxy/core/entry/cached_response.h"
#include "proxy/core/policy/method.h"
#include "proxy/core/policy/settings.h"
#include "proxy/core/policy/stats.h"
#include "proxy/core/policy/tool_listing.h"

/* What `normalize` comes to for one tool. These numbers are part of the cache key. */
enum result_mode {
    RESULT_ENVELOPE,
    RESULT_WRAPPED,
    RESULT_PASSTHROUGH,
    RESULT_PASSTHROUGH_IN_BUDGET, /* see passthrough.h */
};

struct policy {
    unsigned references;
    char *name;                  /* the tool's; "" for a method */
    const struct method *method; /* NULL for a tool */
    struct settings *settings;   /* a reference */
    struct stats *stats;         /* the loop thread's; they outlive every policy */
    struct rule rule;
    enum result_mode mode;
    struct normalize_rules normalize;
    struct blob *definition;   /* a reference to the tool as it is listed, or NULL */
    struct span output_schema; /* within it, or absent */
    struct buf noted_schema;   /* listed in its place, with a member for notes; or empty */
    bool has_object_schema;
    bool takes_note; /* the schema that is listed has room for one */
    struct key salt; /* a hash of the upstream, the name, and the settings that change `data` */
    struct key write_tag, *watch_tags;
    uint64_t final_generation; /* stands for its watches' in an entry that final_if has spared */
    struct key upstream_tag;   /* that all entries of this upstream have */
    bool has_own_refresh;      /* the tool itself has an argument named REFRESH_ARGUMENT */
    bool is_unlisted;          /* so that no glob in `invalidates` can find it by name */
};

/* What is known of a tool apart from the configuration, and so holds through a reload. */
struct tool_facts {
    unsigned hints; /* a set of enum tool_hints */
    struct tool_name name;
    struct tool_traits traits;
    struct span output_schema; /* within the definition, or absent */
    bool has_own_refresh;
};

/* `definition` is NULL for a tool that no list holds. For `server_writes`, see struct registry. */
struct policy *policy_new(struct settings *settings, struct span name, struct blob *definition,
                          const struct tool_facts *facts, bool server_writes, struct stats *stats);
struct policy *policy_new_for_method(struct settings *settings, const struct method *method,
                                     struct stats *stats);

/* Whether MCP clients get the tool's own results and outputSchema, and not the envelope. */
static inline bool policy_is_passthrough(const struct policy *policy)
{
    return policy->mode == RESULT_PASSTHROUGH || policy->mode == RESULT_PASSTHROUGH_IN_BUDGET;
}

/* The endpoint's `query` gives the envelope in place of such a result. */
static inline bool policy_keeps_schema(const struct policy *policy)
{
    const char *query = policy->rule.query;
    return policy_is_passthrough(policy) && (query == NULL || strcmp(query, "@") == 0);
}

/* The smallest max_tokens that the configuration gives any of the tool's callers, or 0. */
uint64_t policy_least_budget(const struct policy *policy);

/* Whether the tool is listed with REFRESH_ARGUMENT, which is then ours and never the server's. */
static inline bool policy_takes_refresh(const struct policy *policy)
{
    return policy->rule.ttl_ms > 0 && !policy->has_own_refresh;
}

struct policy *policy_ref(struct policy *policy);
void policy_unref(struct policy *policy); /* accepts NULL */

/* How long this response may be served. */
struct lifetimes policy_lifetimes(const struct policy *policy,
                                  const struct cached_response *response);

/* The generations of its tags now. An entry that was stored under others has been invalidated. */
struct generations policy_generations(const struct policy *policy, struct store *store);

/* Appends the same tags, as an array of struct key. */
void policy_list_tags(const struct policy *policy, struct buf *tags);

/* The tags that `invalidates` and a watch invalidate. All unlisted tools also have that of "". */
struct key policy_write_tag(const struct config *config, const char *endpoint);
struct key policy_watch_tag(const struct config *config, const struct watch_config *watch);
