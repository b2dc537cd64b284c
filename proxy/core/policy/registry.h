/*
 * The tool registry: every tool that the upstream has listed, to us or to a client, with its
 * policy. It does no I/O; features/tool_list.h keeps it up to date.
 */
#pragma once

#include <sys/queue.h>

#include "base/table.h"
#include "proxy/core/policy/client.h"
#include "proxy/core/policy/policy.h"
#include "json/json.h"

/* A tool. It lives as long as the process, so that its statistics do. */
struct endpoint {
    char *name;
    struct blob *definition;  /* the tool, as JSON */
    struct span input_schema; /* within the definition, or absent */
    struct tool_facts facts;
    struct buf listing; /* the tool as clients see it; empty until that is needed */
    bool listed;        /* false once the upstream has dropped it */
    bool built_in;      /* one of the proxy's own tools */
    bool has_param_headers;
    bool is_reported_unknown;    /* the log has named it as a tool of which nothing is known */
    const char *reported_reason; /* that the log last gave for its being a read or a write */
    struct policy *policy;
    struct stats stats;
    struct table_node node;
    TAILQ_ENTRY(endpoint) link;
};

struct registry {
    struct settings *settings;        /* a reference */
    TAILQ_HEAD(, endpoint) endpoints; /* in the order in which they were first listed */
    struct table by_name;
    bool known;         /* a whole tool list has been read */
    bool server_writes; /* some tool is known to write, so any text may be written back */

    struct policy *method_policies[METHOD_COUNT];
    struct stats unlisted;     /* of all other names together, so that callers cannot add rows */
    struct stats method_stats; /* not reported */
    struct unknown_calls unknown;
};

void registry_init(struct registry *registry, struct settings *settings);
void registry_free(struct registry *registry);

/* Gives everything the policy of the new settings. True if clients now see another tool list. */
bool registry_configure(struct registry *registry, struct settings *settings);

/* Adds one of our own tools. Those are listed whenever any endpoint has a budget or a query. */
void registry_add_built_in(struct registry *registry, const char *name, const char *definition);

/* Takes in an array of tools. If it is the whole list, all other tools count as dropped. */
void registry_learn(struct registry *registry, struct span tools, bool is_whole);

struct endpoint *registry_find(const struct registry *registry, struct span name);

/* A new policy, for a name that no list has held. */
struct policy *registry_unlisted_policy(struct registry *registry, struct span name,
                                        const struct caller *caller);

/* Does ahead of registry_learn() and registry_present() a little of their work on the tools that
 * are new, which stay unlisted until then. True if `tools`, a walk over an array, may have more. */
bool registry_prepare(struct registry *registry, struct js_walk *tools);

/* Writes an array of tools as this client sees it. Ours are added to the last page. */
void registry_present(struct registry *registry, const struct client *client, struct buf *out,
                      struct span tools, bool is_last_page);
