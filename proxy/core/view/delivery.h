/*
 * Gives a caller the view of an answer that it wants: the stored body if that is the one, and else
 * one from the response cache. What leaves this module is a copy, never the store's map.
 */
#pragma once

#include "proxy/core/entry/lookup.h"
#include "proxy/core/view/entry_copy.h"
#include "proxy/core/view/served.h"
#include "proxy/core/wait.h"

/* Where answers and their views are read from. */
struct cache {
    struct store *store;
    struct response_cache responses;
    struct read_counts read_counts;
};

struct delivery {
    struct cache *cache;
    struct wait *wait;     /* and through it the request */
    struct served *served; /* gets the view */

    struct view_options view;
    bool is_stored;                 /* if not, the view can have no cursors */
    struct span endpoint, position; /* when a cursor reads on; else absent */
    struct selector selector;       /* what the call does with that cursor */

    bool has_other_rules;          /* set by deliver_entry(): see entry_has_other_rules() */
    struct response_waiter waiter; /* private */
};

/* Sets the view that the request asks for, with no notes. The response's head is enough. */
void delivery_choose_view(struct delivery *delivery, const struct cached_response *response);

/*
 * These two return WAIT_DONE once `served` is set, WAIT_FAILED if the stored entry is damaged,
 * outdated or lacks the original that is wanted, or WAIT_NO_MEMORY. With WAIT_NONE, the result
 * comes with the wait. Neither runs a callback.
 */
enum wait_result deliver_response(struct delivery *delivery,
                                  const struct cached_response *response);
enum wait_result deliver_entry(struct delivery *delivery, const struct found *found);

/* Whether the view may be cut or selected. A cursor is only given for what has been stored. */
bool delivery_needs_cursors(const struct delivery *delivery,
                            const struct cached_response *response);
