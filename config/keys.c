#include "config/keys.h"

#include "config/shared_url.h"

#include <assert.h>

#define SERVER(key, field)                                                                         \
    .section = IN_SERVER, .name = (key), offsetof(struct config, server.field)
#define UPSTREAM(key, field)                                                                       \
    .section = IN_UPSTREAM, .name = (key), offsetof(struct config, upstream.field)
#define OAUTH(key, field)                                                                          \
    .section = IN_OAUTH, .name = (key), offsetof(struct config, upstream.oauth.field)
#define CACHE(key, field) .section = IN_CACHE, .name = (key), offsetof(struct config, cache.field)
#define TOKENS(key, field)                                                                         \
    .section = IN_TOKENS, .name = (key), offsetof(struct config, tokens.field)
#define WATCH(key, field) .section = IN_WATCH, .name = (key), offsetof(struct watch_config, field)
#define CLIENT(key, field)                                                                         \
    .section = IN_CLIENT, .name = (key), offsetof(struct client_config, field)
#define PAGE(key, field) .section = IN_PAGE, .name = (key), offsetof(struct page_config, field)
#define ENDPOINT(key, field) .section = IN_ENDPOINT, .name = (key), offsetof(struct rule, field)

#define OF_CHILD (KEY_RESTART | KEY_FOR_COMMAND)
#define OF_URL (KEY_RESTART | KEY_FOR_URL)

const char *const section_names[] = {"server", "upstream", "oauth", "cache",   "tokens",
                                     "watch",  "client",   "page",  "endpoint"};

const struct config_key config_keys[] = {
    {SERVER("listen", listen), &TYPE_ADDRESS, "127.0.0.1:8800", KEY_RESTART},
    {SERVER("api_key", api_key), &TYPE_TEXT, NULL, KEY_SECRET},
    {SERVER("api_key_file", api_key_file), &TYPE_FILE, NULL, KEY_SECRET_FILE},
    {SERVER("anonymous", anonymous), &TYPE_SWITCH, "off"},
    {SERVER("allow_origin", allow_origin), &TYPE_ORIGINS, NULL, KEY_REPEATS},
    {SERVER("allow_host", allow_host), &TYPE_HOSTS, NULL, KEY_REPEATS},
    {SERVER("tls_cert_file", tls_cert_file), &TYPE_FILE, NULL, KEY_SECRET_FILE},
    {SERVER("tls_key_file", tls_key_file), &TYPE_FILE, NULL, KEY_SECRET_FILE},
    {SERVER("base_path", base_path), &TYPE_PATH_PREFIX},
    {SERVER("max_request", max_request), &TYPE_SIZE, "8M", KEY_POSITIVE},
    {SERVER("max_memory", max_memory), &TYPE_SIZE, "512M", KEY_POSITIVE},
    {SERVER("max_connections", max_connections), &TYPE_COUNT, "10000", KEY_POSITIVE},
    {SERVER("max_sessions", max_sessions), &TYPE_COUNT, "10000", KEY_POSITIVE},
    {SERVER("request_timeout", request_timeout_ms), &TYPE_DURATION, "30s", KEY_POSITIVE},
    {SERVER("idle_timeout", idle_timeout_ms), &TYPE_DURATION, "5m", KEY_POSITIVE},
    {SERVER("drain_timeout", drain_timeout_ms), &TYPE_DURATION, "10s"},
    {SERVER("log_level", log_level), &TYPE_LOG_LEVEL, "info"},
    {SERVER("access_log", access_log), &TYPE_SWITCH, "off"},

    {UPSTREAM("command", command), &TYPE_COMMAND, NULL, KEY_RESTART | KEY_SECRET},
    {UPSTREAM("env", environment), &TYPE_VARIABLE, NULL, OF_CHILD | KEY_REPEATS | KEY_SECRET},
    {UPSTREAM("directory", directory), &TYPE_FILE, NULL, OF_CHILD},
    {UPSTREAM("processes", processes), &TYPE_PROCESSES, "1", OF_CHILD},
    {UPSTREAM("max_processes", max_processes), &TYPE_COUNT, "32", KEY_FOR_COMMAND | KEY_POSITIVE},
    {UPSTREAM("process_idle_timeout", process_idle_ms), &TYPE_DURATION, "10m",
     KEY_FOR_COMMAND | KEY_POSITIVE},
    {UPSTREAM("url", url), &TYPE_URL, NULL, KEY_RESTART | KEY_SECRET},
    {UPSTREAM("protocol", protocol), &TYPE_PROTOCOL, "auto", OF_URL},
    {UPSTREAM("header", header), &TYPE_HEADER, NULL, OF_URL | KEY_REPEATS | KEY_SECRET},
    {UPSTREAM("forward_header", forward_header), &TYPE_HEADER_NAMES, NULL,
     KEY_RESTART | KEY_REPEATS | KEY_SECRET}, /* users may paste a header's value here */
    {UPSTREAM("ca_file", ca_file), &TYPE_FILE, NULL, OF_URL},
    {UPSTREAM("max_response", max_response), &TYPE_SIZE, "64M", KEY_RESTART | KEY_POSITIVE},
    {UPSTREAM("max_concurrent", max_concurrent), &TYPE_COUNT, "256", KEY_POSITIVE},
    {UPSTREAM("max_queued", max_queued), &TYPE_COUNT, "1024"},
    {UPSTREAM("forward_cancel", forward_cancel), &TYPE_SWITCH},
    {UPSTREAM("suspect_log", suspect_log), &TYPE_PATTERN, NULL, KEY_REPEATS},
    {UPSTREAM("restart_on", restart_on), &TYPE_NAMES, NULL, KEY_REPEATS | KEY_FOR_COMMAND},

    {OAUTH("grant", grant), &TYPE_GRANT, "authorization_code", OF_URL},
    {OAUTH("client_id", client_id), &TYPE_NAME, NULL, OF_URL},
    {OAUTH("client_secret", client_secret), &TYPE_TEXT, NULL, OF_URL | KEY_SECRET},
    {OAUTH("client_secret_file", client_secret_file), &TYPE_FILE, NULL, OF_URL | KEY_SECRET_FILE},
    {OAUTH("scope", scope), &TYPE_NAMES, NULL, OF_URL | KEY_REPEATS},
    {OAUTH("parameter", parameter), &TYPE_PARAMETER, NULL, OF_URL | KEY_REPEATS},
    {OAUTH("issuer", issuer), &TYPE_URL, NULL, OF_URL},
    {OAUTH("redirect_uri", redirect_uri), &TYPE_URL, NULL, KEY_FOR_URL},
    {OAUTH("token_file", token_file), &TYPE_FILE, NULL, OF_URL},

    {CACHE("dir", dir), &TYPE_FILE, NULL, KEY_RESTART},
    {CACHE("max_size", max_size), &TYPE_SIZE, "256M", KEY_POSITIVE},
    {CACHE("namespace", name_space), &TYPE_NAME, NULL, KEY_RESTART},
    {CACHE("shared_url", shared_url), &TYPE_SHARED_URL, NULL, KEY_RESTART | KEY_SECRET},

    {TOKENS("model_type", model_type), &TYPE_MODEL, "claude"},
    {TOKENS("cl100k_file", cl100k_file), &TYPE_FILE},
    {TOKENS("o200k_file", o200k_file), &TYPE_FILE},

    {WATCH("endpoint", endpoint), &TYPE_NAME},
    {WATCH("arguments", arguments), &TYPE_JSON_OBJECT, "{}"},
    {WATCH("query", query), &TYPE_QUERY},
    {WATCH("every", every_ms), &TYPE_DURATION, "5s", KEY_POSITIVE},
    {WATCH("health", health), &TYPE_SWITCH, "off"},

    /* rule_resolve() needs `ttl` before the other lifetimes. */
    {ENDPOINT("ttl", ttl_ms), &TYPE_DURATION, "0", KEY_LIFETIME},
    {ENDPOINT("read_ttl", read_ttl_ms), &TYPE_DURATION, "0"},
    {ENDPOINT("stale_while_revalidate", stale_while_revalidate_ms), &TYPE_DURATION, "0",
     KEY_LIFETIME},
    {ENDPOINT("stale_if_error", stale_if_error_ms), &TYPE_DURATION, "0", KEY_LIFETIME},
    {ENDPOINT("not_found_ttl", not_found_ttl_ms), &TYPE_DURATION, "0", KEY_LIFETIME},
    {ENDPOINT("keep_warm", keep_warm), &TYPE_COUNT, "0"},
    {ENDPOINT("invalidate_on", invalidate_on), &TYPE_NAMES, NULL, KEY_REPEATS},
    {ENDPOINT("final_if", final_if), &TYPE_CONDITION},
    {ENDPOINT("writes", writes), &TYPE_WRITES, "auto"},
    {ENDPOINT("invalidates", invalidates), &TYPE_NAMES, NULL, KEY_REPEATS},
    {ENDPOINT("key_ignore", key_ignore), &TYPE_NAMES, NULL, KEY_REPEATS},
    {ENDPOINT("key_meta", key_meta), &TYPE_NAMES, NULL, KEY_REPEATS},
    {ENDPOINT("scope", scope), &TYPE_SCOPE},
    {ENDPOINT("timeout", timeout_ms), &TYPE_DURATION, "10m", KEY_POSITIVE},
    {ENDPOINT("normalize", normalize), &TYPE_NORMALIZE, "auto"},
    {ENDPOINT("format", format), &TYPE_FORMAT, "compact"},
    {ENDPOINT("structured_content", structured_content), &TYPE_SWITCH, "on"},
    {ENDPOINT("restart_if_suspect", restart_if_suspect), &TYPE_SWITCH, "off"},
    {ENDPOINT("detect_errors", detect_errors), &TYPE_SWITCH, "on"},
    {ENDPOINT("error_match", error_match), &TYPE_PATTERN, NULL, KEY_REPEATS},
    {ENDPOINT("no_cache_match", no_cache_match), &TYPE_PATTERN, NULL, KEY_REPEATS},
    {ENDPOINT("max_tokens", max_tokens), &TYPE_COUNT, "0"},
    {ENDPOINT("query", query), &TYPE_QUERY},
    {ENDPOINT("description", description), &TYPE_TEXT},
    {ENDPOINT("path", path), &TYPE_ROUTES, NULL, KEY_REPEATS},
    {ENDPOINT("hide", hide), &TYPE_HIDE, "off"},

    /* These come last, since key_find() has to give the other sections' keys of the same names. */
    {CLIENT("api_key", api_keys), &TYPE_TEXTS, NULL, KEY_SECRET | KEY_REPEATS},
    {CLIENT("api_key_file", api_key_files), &TYPE_FILES, NULL, KEY_SECRET_FILE | KEY_REPEATS},
    {CLIENT("allow", allow), &TYPE_NAMES, NULL, KEY_REPEATS},
    {CLIENT("rate", rate), &TYPE_RATE},
    {CLIENT("upstream_rate", upstream_rate), &TYPE_RATE},
    {CLIENT("format", format), &TYPE_FORMAT},
    {CLIENT("max_tokens", max_tokens), &TYPE_COUNT},
    {CLIENT("model_type", model_type), &TYPE_MODEL},
    {CLIENT("admin", admin), &TYPE_SWITCH, "off"},

    {PAGE("endpoint", endpoint), &TYPE_NAME},
    {PAGE("html", html), &TYPE_QUERY},
    {PAGE("template", template_file), &TYPE_TEMPLATE},
    {PAGE("description", description), &TYPE_TEXT},
    {PAGE("path", path), &TYPE_ROUTES, NULL, KEY_REPEATS},
    {NULL},
};
static_assert(COUNT(config_keys) <= CONFIG_KEYS_MAX, "raise CONFIG_KEYS_MAX");

const struct config_key *key_find(struct span name)
{
    for (EACH_KEY(key)) /* a rule is resolved with several of these, for each tool */
        if (name.n > 0 && (name.p[0] | 0x20) == key->name[0] && span_is_nocase(name, key->name))
            return key;
    return NULL;
}

const struct config_key *key_find_in(enum section_kind section, struct span name)
{
    for (EACH_KEY(key))
        if (key->section == section && span_is_nocase(name, key->name))
            return key;
    return key_find(name);
}

void section_set_defaults(enum section_kind section, void *object)
{
    for (EACH_KEY(key)) {
        if (key->section != section || key->default_text == NULL)
            continue;
        if (key->type->storage == HOLDS_TEXT) {
            *(char **)key_field(key, object) = xstrdup(key->default_text);
        } else {
            struct value_input input = {.text = span_of(key->default_text)};
            bool valid = setting_read(key->type, &input, key_field(key, object));
            assert(valid);
        }
    }
}

void section_free(enum section_kind section, void *object)
{
    for (EACH_KEY(key))
        if (key->section == section)
            setting_free(key->type, key_field(key, object));
}
