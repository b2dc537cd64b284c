/* Loads a file and the command line's flags into a struct config, which then never changes. */
#pragma once

#include "config/sections.h"

/* The command line's flags. The strings are borrowed, and NULL if a flag was not given. */
struct config_flags {
    const char *file, *listen, *cache_dir, *token_file, *ttl, *read_ttl, *format, *normalize,
        *max_tokens, *url, *protocol;
    char *const *command;
    bool no_cache, stdio;

    /* For commands that serve nobody: a secret that only the service has is a warning, not an
     * error, and its key is left unset. */
    bool secrets_are_optional;

    /* The upstream's address and headers are in these variables, since anyone on the machine can
     * read a command line. A header's name follows the prefix. */
    bool url_from_env;
};

#define URL_VARIABLE "ERGO_MCP_PROXY_URL"
#define HEADER_VARIABLE "ERGO_MCP_PROXY_HEADER_"

/* Returns NULL on errors, and appends a line "FILE:LINE: what is wrong" for each to `errors`.
 * A missing upstream is not an error here, since some commands need none. */
struct config *config_load(const struct config_flags *flags, char *const *environment,
                           const struct config_checks *checks, struct buf *errors);

/* The same, where `text` is what flags->file holds. */
struct config *config_parse(struct span text, const struct config_flags *flags,
                            char *const *environment, const struct config_checks *checks,
                            struct buf *errors);

void config_free(struct config *config);

/* The page that has this path, or NULL. */
const struct page_config *config_page_at(const struct config *config, struct span path);

/* Whether requests have to show a key. */
static inline bool config_needs_key(const struct config *config)
{
    return config->server.api_key != NULL || config->client_count > 0;
}

/* Whether `listen` leads to an address other than loopback. It looks a host name up. */
bool config_is_exposed(const struct config *config);

/* Why this configuration must not serve beyond loopback, or NULL if it may. */
const char *config_exposure_problem(const struct config *config);

static inline struct span config_identity(const struct config *config)
{
    return (struct span){(const char *)config->cache.identity, sizeof config->cache.identity};
}

/* Adds to `names`, joined by ", ", the keys that differ and that only a restart can change. */
void config_restart_keys(const struct config *running, const struct config *loaded,
                         struct buf *names);
