/* The commands. Each returns the exit status. */
#pragma once

#include "proxy/core/policy/settings.h"

enum { EXIT_USAGE = 2 }; /* bad usage or configuration; beside EXIT_SUCCESS and EXIT_FAILURE */

/* What the command line said. Strings are borrowed from argv, and NULL where it was silent. */
struct arguments {
    struct config_flags flags;
    bool connect, json, dry_run;
    struct strings only; /* each --only */
    const char *model_type, *max_tokens, *format, *key;
    char *const *operands; /* the words after the command's name that are no flags */
    size_t operand_count;

    /* Loaded from `flags` for wrap, stats, normalize, cache, login and logout. */
    const struct settings *settings;
};

int command_serve(const struct arguments *arguments);
int command_init(const struct arguments *arguments);
int command_wrap(const struct arguments *arguments);
int command_unwrap(const struct arguments *arguments);
int command_stats(const struct arguments *arguments);
int command_check(const struct arguments *arguments);
int command_normalize(const struct arguments *arguments);
int command_query(const struct arguments *arguments);
int command_login(const struct arguments *arguments);
int command_logout(const struct arguments *arguments);
int command_cache(const struct arguments *arguments);
