/* What the operator is shown of a watch. */
#pragma once

#include "config/sections.h"

struct watch_status {
    const struct watch_config *config;
    bool has_polled, is_failing;
    bool has_worked; /* some poll has succeeded, in this run or an earlier one on this store */
    char *error;     /* of the last poll, or NULL */
    uint64_t polled_at_ms, changed_at_ms; /* by the wall clock; 0 if it has not happened */
    bool is_polling;
    uint64_t started_ms; /* of the last poll, by loop_now_ms() */
};
