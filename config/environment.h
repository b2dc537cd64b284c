/* The environment: what a file reads from it, what the child gets, and the upstream's identity. */
#pragma once

#include "config/sections.h"

/* The value of a variable in a NULL-ended list of NAME=VALUE, or NULL. */
const char *environment_get(char *const *environment, struct span name);

/* Whether this is one of the variables that every program needs, such as HOME and PATH. */
bool environment_is_basic(const char *name);

/* The default directories for the cache, and for tokens. The caller frees them. */
char *environment_cache_dir(char *const *environment);
char *environment_state_dir(char *const *environment);

/* Adds what the child inherits, except `withheld`, to its `env` keys, and sets cache.identity. */
void environment_complete(struct config *config, char *const *environment,
                          const struct strings *withheld);
