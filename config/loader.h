/* The state of one load, which reader.c fills from the file and crosscheck.c then judges. */
#pragma once

#include "config/keys.h"

/* One item of a list, remembered so that a later check can name its line. */
struct mention {
    const struct config_key *key;
    const char *value; /* borrowed from the list */
    size_t section;    /* for an [endpoint] key: the index of its section */
    unsigned line;
};

struct loader {
    struct config *config;
    char *const *environment;
    struct reading reading; /* what all values share, without `text` and `why` */
    struct buf *errors;
    size_t mistakes;

    unsigned lines[CONFIG_KEYS]; /* where each key was given, or 0; a named section starts anew */
    struct mention *mentions;
    size_t mention_count;
    struct strings server_variables; /* the names that [server] read */
};

/* Reports a mistake in the file, or with line 0 on the command line. */
PRINTF(3) void loader_fail(struct loader *loader, unsigned line, const char *format, ...);

/* Reports a value that was refused, quoting it as it was written unless it is a secret. */
void loader_refuse(struct loader *loader, unsigned line, const char *name,
                   const struct config_key *key, struct span written, struct span why);

/* Stores a value as it stands. On a refusal returns false and adds the reason to `why`. */
bool loader_store(struct loader *loader, const struct config_key *key, void *holder,
                  struct span text, struct buf *why);

unsigned loader_line(const struct loader *loader, const char *key_name);

/* Appends an [endpoint] section, which takes over the names. */
struct section *loader_add_section(struct loader *loader, struct strings names, unsigned line);

/* reader.c */
void loader_read(struct loader *loader, struct span text);

/* crosscheck.c: the file's keys against each other, and then the upstream that flags left. */
void loader_check_file(struct loader *loader);
void loader_check_upstream(struct loader *loader);
