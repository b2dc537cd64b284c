/* The one table of keys. Loading, defaults, merging, reloading and freeing all follow it. */
#pragma once

#include "config/value.h"

enum section_kind {
    IN_SERVER,
    IN_UPSTREAM,
    IN_OAUTH,
    IN_CACHE,
    IN_TOKENS,
    IN_WATCH,
    IN_CLIENT,
    IN_PAGE,
    IN_ENDPOINT
};
enum { SECTION_KINDS = IN_ENDPOINT + 1, CONFIG_KEYS_MAX = 128 };

enum key_flags {
    KEY_REPEATS = 1,
    KEY_SECRET = 2,    /* messages never show the value */
    KEY_RESTART = 4,   /* a reload cannot change it */
    KEY_POSITIVE = 8,  /* 0 is refused */
    KEY_LIFETIME = 16, /* --no-cache sets it to 0 */
    KEY_FOR_URL = 32,  /* has an effect only if the upstream is a url */
    KEY_FOR_COMMAND = 64,
    KEY_SECRET_FILE = 128, /* the path of a file that only the service may be able to read */
};

struct config_key {
    const char *name;
    size_t offset; /* in the struct of a section that has a name, or else in struct config */
    const struct value_type *type;
    const char *default_text; /* the default as written in a file; NULL if none, or computed */
    unsigned flags;
    enum section_kind section;
};

extern const char *const section_names[SECTION_KINDS];
extern const struct config_key config_keys[]; /* ends in a key without a name */

#define EACH_KEY(key)                                                                              \
    const struct config_key *key = config_keys;                                                    \
    (key)->name != NULL;                                                                           \
    (key)++

#define GLOB_CHARACTERS "*?["

/* An [endpoint] section. */
struct section {
    struct strings names;
    unsigned line;
    unsigned given[CONFIG_KEYS_MAX]; /* by key_index(): the line that sets that key, or 0 */
    struct rule rule;                /* unlike a resolved rule, this owns its strings */
};

static inline void *key_field(const struct config_key *key, const void *object)
{
    return (char *)object + key->offset;
}

static inline size_t key_index(const struct config_key *key)
{
    return (size_t)(key - config_keys);
}

/* The first key of that name, in any letter case. NULL if there is none. */
const struct config_key *key_find(struct span name);

/* The same, but of the keys that share a name, such as `query`, it prefers this section's. */
const struct config_key *key_find_in(enum section_kind section, struct span name);

/* Gives each field of one section's keys its default. */
void section_set_defaults(enum section_kind section, void *object);

void section_free(enum section_kind section, void *object);
