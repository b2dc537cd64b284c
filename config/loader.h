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

/* The steps of a load: parse.c */

/* Parses the lines of a file into the fields of the configuration. */
void parse_file(struct loader *loader, struct span text);

/* What [client] and [page] sections need beyond the table of keys: named_sections.c */

/* Appends a client, and returns the struct that its keys fill; NULL if the name is taken. */
struct client_config *client_section_open(struct loader *loader, const char *name);

/* After its last key: reads its key files, and checks that its keys are its own. */
void client_section_close(struct loader *loader, struct client_config *client, unsigned line);

/* After the whole file: checks the clients' keys against [server] and [upstream]. */
void client_sections_check(struct loader *loader);

/* Appends a page, and sets `page` to the struct that its keys fill. Returns a problem, or NULL. */
const char *page_section_open(struct loader *loader, const struct strings *names, void **page);

/* After its last key: checks that it is complete, and reads its template. */
void page_section_close(struct loader *loader, struct page_config *page, unsigned line);

/* After the whole file: checks the pages against each other and the [endpoint] sections. */
void page_sections_check(struct loader *loader);

/* Errors that no single value shows, such as keys that conflict: crosscheck.c */

void crosscheck_file(struct loader *loader);
void crosscheck_upstream(struct loader *loader); /* after the flags have been applied */

/* Returns the secret that a file holds alone, which the caller frees, or reports why it cannot. */
char *crosscheck_read_secret(struct loader *loader, unsigned line, const char *key_name,
                             const char *path);

/* Checking [oauth] against the upstream, and filling in what it leaves open: oauth_section.c */

/* Call it once the flags have been applied. */
void oauth_section_complete(struct loader *loader, bool has_url_flag, bool has_token_file_flag);
