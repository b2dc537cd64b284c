/* The state of one load, which parse.c fills from the file and crosscheck.c then validates. */
#pragma once

#include "config/keys.h"

/* One item of a list, remembered so that a later check can name its line. */
struct list_item {
    const struct config_key *key;
    const char *value; /* borrowed from the list */
    size_t section;    /* for an [endpoint] key: the index of its section */
    unsigned line;
};

struct loader {
    struct config *config;
    char *const *environment;
    struct value_input input; /* the fields that are the same for every value */
    struct buf *errors;
    size_t error_count;
    bool secrets_are_optional; /* see struct config_flags */

    unsigned
        lines[CONFIG_KEYS_MAX]; /* where each key was set, or 0; reset for each named section */
    struct list_item *list_items;
    size_t list_item_count;
    struct strings server_variables; /* the names that [server] read */
    char *unsplit_command;           /* see struct expansion */
};

/* Reports an error in the file, or with line 0 on the command line. */
PRINTF(3) void loader_fail(struct loader *loader, unsigned line, const char *format, ...);

PRINTF(3) void loader_warn(struct loader *loader, unsigned line, const char *format, ...);

/* Reports "KEY: SUBJECT REASON" for a secret that this process lacks, and the service may have. */
void loader_lacks_secret(struct loader *loader, unsigned line, const char *key_name,
                         const char *subject, const char *reason);

/* Reports a value that was refused, quoting it as it was written unless it is a secret. */
void loader_refuse(struct loader *loader, unsigned line, const char *name,
                   const struct config_key *key, struct span written, struct span why);

/* Stores a value without expanding it. If it is not valid, returns false and adds the reason to
 * `why`. */
bool loader_store(struct loader *loader, const struct config_key *key, void *object,
                  struct span text, struct buf *why);

/* The line that set a key, or 0. The second is for a name that several kinds of section have. */
unsigned loader_line(const struct loader *loader, const char *key_name);
unsigned loader_line_in(const struct loader *loader, enum section_kind kind, const char *key_name);

/* Appends an [endpoint] section, which takes over the names. */
struct section *loader_add_section(struct loader *loader, struct strings names, unsigned line);
