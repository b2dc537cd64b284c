/* The one table of keys. Loading, defaults, merging, reloading and freeing all follow it. */
#pragma once

#include "config/rule.h"
#include "config/value.h"

enum section_kind { IN_SERVER, IN_UPSTREAM, IN_CACHE, IN_TOKENS, IN_WATCH, IN_ENDPOINT };
enum { SECTION_KINDS = IN_ENDPOINT + 1, CONFIG_KEYS = 50 };

enum key_flags {
    KEY_REPEATS = 1,
    KEY_SECRET = 2,   /* messages never show the value */
    KEY_RESTART = 4,  /* a reload cannot change it */
    KEY_POSITIVE = 8, /* 0 is refused */
    KEY_LIFETIME = 16,
    KEY_FOR_URL = 32,
    KEY_FOR_COMMAND = 64,
};

struct config_key {
    const char *name;
    size_t offset; /* in struct watch_config, struct rule, or else struct config */
    const struct value_type *type;
    const char *preset; /* the default as a file would say it; NULL if none, or not constant */
    unsigned flags;
    enum section_kind section;
};

extern const char *const section_names[SECTION_KINDS];
extern const struct config_key config_keys[CONFIG_KEYS];

#define EACH_KEY(key)                                                                              \
    const struct config_key *key = config_keys;                                                    \
    (key) < config_keys + CONFIG_KEYS;                                                             \
    (key)++

/* An [endpoint] section. */
struct section {
    struct strings names;
    unsigned line;
    uint64_t given;   /* a key_bit() for each key that it sets */
    struct rule rule; /* here the strings are owned too */
};

static inline void *key_field(const struct config_key *key, const void *holder)
{
    return (char *)holder + key->offset;
}

static inline uint64_t key_bit(const struct config_key *key)
{
    return UINT64_C(1) << (key - config_keys);
}

/* Names are unique across sections, and match in any letter case. NULL if there is none. */
const struct config_key *key_find(struct span name);

/* Gives each field of one section's keys its default. */
void section_preset(enum section_kind section, void *holder);

void section_free(enum section_kind section, void *holder);
