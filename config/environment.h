/* The environment: what a file reads from it, what the child gets, and the upstream's identity. */
#pragma once

#include "config/config.h"

/* Globs of variable names, each list ending in NULL. docs/configuration.md repeats them. */
extern const char *const systemd_variables[], *const basic_variables[], *const volatile_variables[];

/* The value of a variable in a NULL-ended list of NAME=VALUE, or NULL. */
const char *environment_get(char *const *environment, struct span name);

/*
 * Writes `text` with each ${NAME} replaced, and $${ as ${. `names`, if given, gains the names.
 * On a mistake returns false and adds the reason to `why`.
 */
bool environment_expand(struct buf *out, struct span text, char *const *environment,
                        struct strings *names, struct buf *why);

/* The cache directory where none is configured. The caller frees it. */
char *environment_cache_dir(char *const *environment);

/*
 * Completes upstream.environment, which holds the `env` keys so far, with what the child inherits
 * apart from `withheld`, and sets cache.identity.
 */
void environment_settle(struct config *config, char *const *environment,
                        const struct strings *withheld);
