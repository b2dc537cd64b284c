/* The catalog: every tool that the upstream has listed, to us or to a client, with its policy. */
#pragma once

#include <sys/queue.h>

#include "base/table.h"
#include "proxy/core/listing.h"
#include "proxy/core/policy.h"

/* It lives as long as the process, so that its statistics do. */
struct endpoint {
    char *name;
    struct blob *definition;  /* the tool, as JSON */
    struct span input_schema; /* within the definition, or absent */
    bool listed;              /* false once the upstream has dropped it */
    bool built_in;            /* proxy_read_more */
    bool annotated, writes, mirrors_params;
    struct policy *policy;
    struct stats stats;
    struct table_node node;
    TAILQ_ENTRY(endpoint) link;
};

struct registry {
    struct core *core;
    TAILQ_HEAD(, endpoint) endpoints; /* in the order in which they were first listed */
    struct table by_name;
    struct stats unlisted; /* of all other names together, so that callers cannot add rows */
    bool settled;          /* the first attempt to read the list has ended */
    bool known;            /* some attempt has succeeded */

    bool loading, load_again, clients_know, owes_report;
    uint64_t loaded_at_ms;
    struct key digest;
    struct key asker; /* the identity that last had its own chance to read it */
    struct listing listing;
};

void registry_init(struct registry *registry, struct core *core);
void registry_free(struct registry *registry);

struct endpoint *registry_find(const struct registry *registry, struct span name);

/* Reads the list anew. Unless `clients_know`, they are told if it has changed. */
void registry_load(struct registry *registry, bool clients_know);

/* For a name that is not in it: whether a list is on its way, which this may ask for. */
bool registry_look_again(struct registry *registry, const struct caller *caller);

/* Gives every endpoint the policy of the core's new settings. */
void registry_reconfigure(struct registry *registry);

/* Writes an array of tools as clients see it. Ours are added to the last page. */
void registry_present(struct registry *registry, struct buf *out, struct span tools,
                      bool last_page);
