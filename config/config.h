/*
 * The configuration: a file and flags become one struct, which never changes afterwards.
 * Strings are owned by the struct, and NULL where a key is not set and has no default.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/log.h"
#include "config/string_list.h"

enum protocol { PROTOCOL_AUTO, PROTOCOL_HTTP, PROTOCOL_SSE, PROTOCOL_REST };
enum normalize_mode { NORMALIZE_ON, NORMALIZE_WRAP, NORMALIZE_OFF };

struct address {
    char *text;    /* as written */
    char *host;    /* without brackets; NULL for a unix socket */
    uint16_t port; /* 0: any free port */
    char *path;    /* of a unix socket, or NULL */
};

struct server_config {
    struct address listen;
    char *api_key; /* from api_key or api_key_file */
    char *api_key_file;
    struct strings allow_origin, allow_host; /* in lower case; "*" stands for any */
    uint64_t max_request, max_connections, max_sessions;
    uint64_t request_timeout_ms, idle_timeout_ms, drain_timeout_ms;
    enum log_level log_level;
    bool access_log;
};

struct upstream_config {
    struct strings command; /* the words */
    char *url;
    enum protocol protocol;
    struct strings environment; /* all that the child gets, each NAME=VALUE */
    char *directory;
    struct strings header;         /* each "Name: value" */
    struct strings forward_header; /* names, in lower case, sorted, each once */
    char *ca_file;
    uint64_t max_response, max_concurrent, max_queued;
    bool forward_cancel;
    bool has_one_client; /* --stdio */
};

struct cache_config {
    char *dir; /* never NULL */
    char *name_space;
    uint64_t max_size;
    bool off;             /* --no-cache */
    uint8_t identity[32]; /* a hash of `namespace`, or else of what makes this upstream itself */
};

struct tokens_config {
    char *model_type, *cl100k_file, *o200k_file;
    unsigned cl100k_line, o200k_line; /* for messages about what the files hold */
};

struct watch_config {
    char *name, *endpoint, *arguments;
    uint64_t every_ms;
};

struct section; /* an [endpoint] section; rule_resolve() reads them */

struct config {
    char *file; /* NULL if there is none */
    struct server_config server;
    struct upstream_config upstream;
    struct cache_config cache;
    struct tokens_config tokens;
    struct watch_config *watches;
    size_t watch_count;
    struct section *sections;
    size_t section_count;
    struct strings warnings; /* each "FILE:LINE: what", for whoever starts or checks the proxy */
};

/* What the command line said. All borrowed, and NULL where it was silent. */
struct config_flags {
    const char *file, *listen, *cache_dir, *ttl, *url, *protocol;
    char *const *command;
    bool no_cache, stdio;
};

/* Values that only other modules can judge. Each returns false and adds the reason to `why`. */
struct config_checks {
    bool (*pattern)(const char *value, struct buf *why);
    bool (*model_type)(const char *value, struct buf *why);
    bool (*json_object)(const char *value, struct buf *why);
};

/*
 * NULL on any mistake; `errors` then gains a line for each, as "FILE:LINE: what, and what would
 * work". Having no upstream is no mistake here, since some commands need none.
 */
struct config *config_load(const struct config_flags *flags, char *const *environment,
                           const struct config_checks *checks, struct buf *errors);

/* The same, where `text` is what flags->file holds. */
struct config *config_parse(struct span text, const struct config_flags *flags,
                            char *const *environment, const struct config_checks *checks,
                            struct buf *errors);

void config_free(struct config *config);

static inline struct span config_identity(const struct config *config)
{
    return (struct span){(const char *)config->cache.identity, sizeof config->cache.identity};
}

/* Adds to `names`, joined by ", ", the keys that differ and that only a restart can change. */
void config_restart_keys(const struct config *running, const struct config *loaded,
                         struct buf *names);
