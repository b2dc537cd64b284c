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
    struct config *config;  /* owned */
    struct counter counter; /* [tokens]; the vocabularies are owned */
};

/* NULL on any mistake; `errors` then gains a line for each. */
struct settings *settings_load(const struct config_flags *flags, struct buf *errors);
struct settings *settings_ref(struct settings *settings);
void settings_unref(struct settings *settings);

/* What a rule asks of the normalizer. Its patterns were checked at loading, so this cannot fail. */
void settings_compile_rules(struct normalize_rules *out, const struct rule *rule);
void settings_free_rules(struct normalize_rules *rules);
