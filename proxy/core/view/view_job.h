/* Renders a view of an answer off the loop, once for all who want it (see response_cache.h). */
#pragma once

#include "proxy/core/policy/policy.h"
#include "proxy/core/view/entry_copy.h"

/* The answer that a view is made from. */
struct view_source {
    const struct cached_response *response;
    const struct entry_range *stored; /* if not NULL, `response` is only the head of this entry */
};

/*
 * The finished view; or NULL, and then `waiter->item` says whether `waiter` has joined its job. Of
 * `answer`, only the head is needed.
 */
const struct cached_response *view_job_share(struct response_cache *cache,
                                             const struct cached_response *answer,
                                             const struct view_request *how,
                                             struct response_waiter *waiter);

/* For a view that could not be shared. Copies what it is given. The waiter gets NULL if a stored
 * source cannot be read. It is not taken on if max_memory has no room for the work. */
void view_job_start(struct response_cache *cache, struct view_source source,
                    const struct view_request *how, struct policy *policy,
                    struct response_waiter *waiter);
