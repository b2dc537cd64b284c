/* Whether a stored answer may still be served. Pure functions of a supplied clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The wall clock can be set back and the boot clock starts anew, so a moment holds both. */
struct moment {
    uint64_t wall_ms; /* since the epoch */
    uint64_t boot_ms; /* since boot, counting suspend */
    uint64_t boot_id;
};

/* The one function here that reads the clocks. Cheap enough for every hit. */
struct moment moment_now(void);

/* Never less than the time that truly passed, as far as either clock can show it. UINT64_MAX if
 * the clocks cannot bound it. */
uint64_t moment_age_ms(struct moment then, struct moment now);

/* The generations of an entry's tags (see store.h) when an upstream call began. */
struct generations {
    uint64_t writes;  /* of the endpoint's own tag, which `invalidates` changes */
    uint64_t watches; /* of the tags of its `invalidate_on` watches */
};

struct lifetimes {
    uint64_t ttl_ms, stale_while_revalidate_ms, stale_if_error_ms;
};

struct freshness {
    enum { FRESH, STALE_WHILE_REVALIDATING, EXPIRED } state;
    bool if_error; /* may be served if the upstream fails */
    uint64_t age_ms;
};

/* Takes the lifetimes that are configured now, so that a shortened ttl applies at once. */
struct freshness freshness_at(struct moment stored, struct generations then,
                              struct generations current, const struct lifetimes *lifetimes,
                              struct moment now);
