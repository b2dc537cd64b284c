/* What a stored answer is still good for. Pure functions of a supplied clock. */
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

/* The marks (store.h) as they stood when an upstream call began. */
struct generations {
    uint64_t writes;  /* of the endpoint's own mark, which `invalidates` moves */
    uint64_t watches; /* of the marks of its `invalidate_on` watches */
};

struct lifetimes {
    uint64_t ttl_ms, stale_while_revalidate_ms, stale_if_error_ms;
};

struct freshness {
    enum { FRESH, STALE_WHILE_REVALIDATING, EXPIRED } state;
    bool if_error; /* may be served if the upstream fails */
    uint64_t age_ms;
};

/* The lifetimes are today's, not those at the time of storing, so a shorter ttl applies at once. */
struct freshness freshness_at(struct moment stored, struct generations then,
                              struct generations current, const struct lifetimes *lifetimes,
                              struct moment now);
