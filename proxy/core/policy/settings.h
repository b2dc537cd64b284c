/*
 * A configuration with what is compiled from it. A reload makes new settings; work that is under
 * way holds a reference to the old ones. One thread counts the references, and any may read.
 */
#pragma once

#include "config/rule.h"
#include "normalize/normalize.h"
#include "normalize/view/tokens.h"

struct settings {
    unsigned references;
    struct config *config;          /* owned */
    struct counter counter;         /* [tokens]; the vocabularies are owned */
    struct patterns patterns;       /* of all [endpoint] sections, each once; owned */
    struct strings pattern_sources; /* in the same order */

    /* In a shallow copy from settings_for_account(): a reference to the owner of the rest. */
    struct settings *base;
};

/* NULL on any mistake; `errors` then gains a line for each. */
struct settings *settings_load(const struct config_flags *flags, struct buf *errors);

/* New settings, the same but for `identity`, and for an OAuth account that becomes part of it. */
struct settings *settings_for_account(struct settings *settings, struct span identity,
                                      struct span account);

struct settings *settings_ref(struct settings *settings);
void settings_unref(struct settings *settings);

/* What a rule asks of the normalizer. It borrows the patterns from the settings. */
void settings_compile_rules(struct normalize_rules *out, const struct settings *settings,
                            const struct rule *rule, bool server_writes);
void settings_free_rules(struct normalize_rules *rules);
