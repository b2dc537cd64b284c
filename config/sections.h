/*
 * The structs that hold a loaded configuration, one for each kind of section. They own their
 * strings, which are NULL where a key is not set and has no default. keys.c maps keys to fields.
 */
#pragma once

#include "base/buf.h"
#include "base/log.h"
#include "config/string_list.h"

enum protocol { PROTOCOL_AUTO, PROTOCOL_HTTP, PROTOCOL_SSE, PROTOCOL_REST };
enum output_format { OUTPUT_JSON, OUTPUT_MARKDOWN, OUTPUT_COMPACT }; /* as enum view_format */
enum normalize_mode { NORMALIZE_ON, NORMALIZE_WRAP, NORMALIZE_OFF, NORMALIZE_AUTO };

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
    char *tls_cert_file, *tls_key_file;
    char *base_path;
    uint64_t max_request, max_memory, max_connections, max_sessions;
    uint64_t request_timeout_ms, idle_timeout_ms, drain_timeout_ms;
    enum log_level log_level;
    bool access_log, anonymous;
};

enum { PROCESSES_PER_SESSION = 0 };

enum oauth_grant { OAUTH_BY_LOGIN, OAUTH_BY_CLIENT_CREDENTIALS };

struct oauth_config {
    enum oauth_grant grant;
    char *client_id;
    char *client_secret; /* from client_secret or client_secret_file */
    char *client_secret_file;
    struct strings scope;
    struct strings parameter; /* each NAME=VALUE; an empty value leaves that parameter out */
    char *issuer, *redirect_uri;
    char *token_file;    /* NULL if OAuth does not apply to this upstream */
    char *login_command; /* for messages: what to run to sign in */
    bool is_configured;  /* the file sets one of these keys */
};

struct upstream_config {
    struct strings command; /* the program and its arguments */
    char *url;
    enum protocol protocol;
    struct strings environment; /* the child's whole environment, each NAME=VALUE */
    char *directory;
    uint64_t processes;                      /* a number of children, or PROCESSES_PER_SESSION */
    uint64_t max_processes, process_idle_ms; /* of children of a session or a client */
    struct strings header;                   /* each "Name: value" */
    struct strings forward_header;           /* names, in lower case, sorted, each once */
    struct strings secrets; /* the values that this section read with ${NAME}; see redact.h */
    char *ca_file;
    struct oauth_config oauth; /* the section [oauth] */
    uint64_t max_response, max_concurrent, max_queued;
    struct strings suspect_log; /* patterns */
    struct strings restart_on;  /* names of watches */
    bool isolates_clients;      /* each named client has its own child, or session at the URL */
    bool forward_cancel;
    bool has_one_client; /* --stdio */
};

struct cache_config {
    char *dir; /* never NULL */
    char *name_space;
    char *shared_url; /* see shared_url.h */
    uint64_t max_size;
    bool off;             /* --no-cache */
    uint8_t identity[32]; /* a hash of `namespace`, or else of the upstream's settings */
};

struct tokens_config {
    char *model_type, *cl100k_file, *o200k_file;
    unsigned cl100k_line, o200k_line; /* for messages about what the files hold */
};

struct watch_config {
    char *name, *endpoint, *arguments, *query;
    uint64_t every_ms;
    bool health;
};

struct client_config {
    char *name;
    unsigned line;
    struct strings api_keys; /* from api_key and api_key_file */
    struct strings api_key_files;
    struct strings allow; /* empty: all */
    char *rate, *upstream_rate, *model_type;
    uint64_t max_tokens;
    enum output_format format;
    bool has_max_tokens, has_format, admin;
};

#define PAGE_DATA_MARKER "{{data}}"
#define BUILT_IN_TEMPLATE "builtin:"

struct page_config {
    char *name;
    unsigned line;
    char *endpoint, *description;
    char *html, *template_file; /* one of the two is set */
    char *template_text;        /* what that file holds */
    struct strings path;        /* /NAME is among them */
};

enum writes_mode { WRITES_AUTO, WRITES_ON, WRITES_OFF };
enum hiding { HIDE_OFF, HIDE_FROM_LISTS, HIDE_ON };
enum scope { SCOPE_AUTO, SCOPE_SHARED, SCOPE_SESSION };

/* What is known of a call to a tool. */
enum tool_effect {
    EFFECT_READS,
    EFFECT_VOLATILE, /* it reads, but its answer changes by itself, as the time does */
    EFFECT_WAITS,    /* for a change, which has happened when it returns */
    EFFECT_UNKNOWN,
    EFFECT_WRITES,
};

/* The settings of one endpoint. See rule.h. */
struct rule {
    uint64_t ttl_ms, stale_while_revalidate_ms, stale_if_error_ms, not_found_ttl_ms, timeout_ms;
    uint64_t read_ttl_ms, keep_warm, max_tokens;
    enum writes_mode writes;
    enum scope scope; /* never SCOPE_AUTO once the rule is resolved */
    enum normalize_mode normalize;
    enum output_format format;
    enum hiding hide;
    bool structured_content, detect_errors, restart_if_suspect;

    /* These are no keys, but follow from the keys and the tool. */
    char *query, *final_if, *description; /* or NULL */
    enum output_format rest_format; /* json, whose `meta` scripts read, unless `format` is given */
    bool ttl_from_star;             /* `ttl` came from the glob "*" */
    bool normalize_is_specific;     /* `normalize` came from a name, or a glob other than "*" */
    bool max_tokens_is_specific;    /* likewise */
    bool shares_state;              /* `scope = shared` was written: the server keeps none */
    enum tool_effect effect;
    bool is_write;      /* it is not known to read, so a call counts as a write */
    bool is_by_config;  /* no tool list can change that */
    const char *reason; /* for `effect`, in words that follow "because" */

    /* The rule owns these arrays, and borrows the strings in them from the configuration. */
    struct strings invalidate_on, invalidates, key_ignore, error_match, no_cache_match, path;
    struct strings key_meta;
};

struct config {
    char *file; /* NULL if there is none */
    struct server_config server;
    struct upstream_config upstream;
    struct cache_config cache;
    struct tokens_config tokens;
    struct watch_config *watches;
    size_t watch_count;
    struct client_config *clients;
    size_t client_count;
    struct page_config *pages;
    size_t page_count;
    struct section *sections; /* the [endpoint] sections, which rule_resolve() merges */
    size_t section_count;
    struct strings skipped_keys; /* those whose secrets were optional, and missing */
    struct strings warnings; /* each "FILE:LINE: what", for whoever starts or checks the proxy */
};

/* Validators that other modules supply. Each returns false and adds the reason to `why`. */
struct config_checks {
    bool (*pattern)(const char *value, struct buf *why);
    bool (*model_type)(const char *value, struct buf *why);
    bool (*json_object)(const char *value, struct buf *why);
    bool (*query)(const char *value, struct buf *why);
};
