/* What an upstream call does to the store: which answers are kept, and which entries it ends. */
#pragma once

#include "proxy/core/cached_response.h"
#include "proxy/core/policy.h"

struct core;

/* A call's key, with the marks as they stood when the upstream was asked. */
struct entry_name {
    struct key key;
    struct generations generations;
};

static inline struct span entry_name_span(const struct entry_name *name)
{
    return (struct span){(const char *)name, sizeof *name};
}

struct keeping {
    bool by_key; /* else the answer is kept for its cursors alone */
    struct entry_name name;
    struct moment asked, answered;
};

/* Whether this answer may be stored under its key. */
bool keep_is_allowed(struct core *core, const struct policy *policy, const struct keeping *keeping,
                     const struct cached_response *response);

/* The record and the policy must live until `done`, which runs once, later. */
void keep_record(struct core *core, const struct policy *policy, const struct keeping *keeping,
                 const struct cached_response *response, void (*done)(void *context, bool stored),
                 void *context);

/* Ends the entries of the endpoints that this one `invalidates`. A call does so as it begins and
 * again as it ends, since a read in between may have seen either state. */
void keep_invalidate(struct core *core, const struct policy *policy);
