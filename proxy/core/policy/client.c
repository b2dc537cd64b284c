#include "proxy/core/policy/client.h"

#include <inttypes.h>
#include <sodium.h>

#include "base/log.h"
#include "proxy/loop/timer.h"
#include "json/json.h"

#define RESOURCE "resource:"
#define PROMPT "prompt:"

/* Reloading */

static struct client *client_named(struct clients *clients, const char *name)
{
    struct client *client;
    STAILQ_FOREACH(client, &clients->all, link)
    if (strcmp(client->name, name) == 0)
        return client;
    client = xmalloc(sizeof *client);
    *client = (struct client){xstrdup(name), ++clients->count};
    STAILQ_INSERT_TAIL(&clients->all, client, link);
    return client;
}

static void allow_key(struct clients *clients, struct client *client, const char *key)
{
    struct credential *credential;
    STAILQ_FOREACH(credential, &clients->credentials, link)
    if (credential->client == client && strcmp(credential->key, key) == 0)
        break;
    if (credential == NULL) {
        credential = xmalloc(sizeof *credential);
        *credential = (struct credential){client, xstrdup(key), strlen(key)};
        STAILQ_INSERT_TAIL(&clients->credentials, credential, link);
    }
    credential->is_valid = true;
}

static void set_rate(struct client *client, enum client_limit limit, const char *text)
{
    struct rate rate = {0};
    if (text != NULL)
        rate_read(&rate, span_of(text));
    if (memcmp(&rate, &client->rates[limit], sizeof rate) != 0)
        client->buckets[limit] = 0;
    client->rates[limit] = rate;
}

static void configure(struct client *client, const struct client_config *config)
{
    struct buf why = {0}; /* stays empty, since loading has checked the name */
    struct call_options *defaults = &client->defaults;
    client->config = config;
    *defaults = (struct call_options){.has_max_tokens = config->has_max_tokens,
                                      .max_tokens = config->max_tokens,
                                      .has_format = config->has_format,
                                      .format = (enum view_format)config->format};
    defaults->has_model = config->model_type != NULL &&
                          model_find(span_of(config->model_type), &defaults->model, &why);
    set_rate(client, LIMIT_CALLS, config->rate);
    set_rate(client, LIMIT_UPSTREAM_CALLS, config->upstream_rate);
}

bool clients_configure(struct clients *clients, struct settings *settings)
{
    const struct config *config = settings->config;
    bool has_other_tools = false;
    for (size_t i = 0; i < config->client_count; i++) {
        const struct client_config *before = client_named(clients, config->clients[i].name)->config;
        has_other_tools |=
            before != NULL && !strings_equal(&before->allow, &config->clients[i].allow);
    }
    struct client *client;
    struct credential *credential;
    STAILQ_FOREACH(client, &clients->all, link)
    client->config = NULL;
    STAILQ_FOREACH(credential, &clients->credentials, link)
    credential->is_valid = false;

    if (config->server.api_key != NULL)
        allow_key(clients, NULL, config->server.api_key);
    for (size_t i = 0; i < config->client_count; i++) {
        client = client_named(clients, config->clients[i].name);
        configure(client, &config->clients[i]);
        for (size_t k = 0; k < client->config->api_keys.count; k++)
            allow_key(clients, client, client->config->api_keys.items[k]);
    }
    clients->needs_key = config_needs_key(config);
    settings_unref(clients->settings);
    clients->settings = settings_ref(settings);
    return has_other_tools;
}

void clients_init(struct clients *clients, struct settings *settings)
{
    *clients = (struct clients){0};
    STAILQ_INIT(&clients->all);
    STAILQ_INIT(&clients->credentials);
    clients_configure(clients, settings);
}

void clients_free(struct clients *clients)
{
    for (struct credential *c = STAILQ_FIRST(&clients->credentials), *next; c != NULL; c = next) {
        next = STAILQ_NEXT(c, link);
        free(c->key);
        free(c);
    }
    for (struct client *c = STAILQ_FIRST(&clients->all), *next; c != NULL; c = next) {
        next = STAILQ_NEXT(c, link);
        free(c->name);
        free(c);
    }
    settings_unref(clients->settings);
}

/* Rights */

const struct credential *clients_authenticate(const struct clients *clients, struct span key)
{
    const struct credential *found = NULL, *credential;
    if (key.n == 0)
        return NULL;
    STAILQ_FOREACH(credential, &clients->credentials, link)
    {
        /* A key of the wrong length is compared with itself, so that it takes as long. */
        bool is_candidate = credential->is_valid && credential->size == key.n;
        if (sodium_memcmp(key.p, is_candidate ? credential->key : key.p, key.n) == 0 &&
            is_candidate)
            found = credential;
    }
    return found;
}

bool client_is_admin(const struct client *client)
{
    return client == NULL || (client->config != NULL && client->config->admin);
}

bool client_is_restricted(const struct client *client)
{
    return client != NULL &&
           (client->config == NULL ||
            (client->config->allow.count > 0 && !strings_contain(&client->config->allow, "*")));
}

/* Whether the server may resolve a URI to one that a glob does not cover, as `docs/../key`. */
static bool may_leave_glob(const char *uri)
{
    static struct builtin_pattern dot_segment = {
        "(?i)(?:[/\\\\:]|%(?:25)*(?:2f|5c))(?:\\.|%(?:25)*2e){2}(?:[/\\\\?# %]|\\z)|[\\x00-\\x1f]"};
    return strlen(uri) > BUILTIN_SUBJECT_MAX || builtin_matches(&dot_segment, span_of(uri));
}

/* `kind` is RESOURCE, PROMPT, or "" for a tool. */
static bool allows(const struct client *client, const char *kind, struct span name)
{
    if (client->config == NULL || name.n == 0 || memchr(name.p, '\0', name.n) != NULL)
        return false;
    char *text = span_dup(name);
    bool takes_globs = strcmp(kind, RESOURCE) != 0 || !may_leave_glob(text), is_allowed = false;
    for (size_t i = 0; i < client->config->allow.count && !is_allowed; i++) {
        struct span item = span_of(client->config->allow.items[i]);
        bool is_tool = !span_starts(item, RESOURCE) && !span_starts(item, PROMPT);
        if (*kind == '\0' ? !is_tool : !span_starts(item, kind))
            continue;
        const char *glob = item.p + strlen(kind);
        is_allowed = takes_globs ? rule_name_matches(glob, text)
                                 : strcmp(glob, text) == 0 || strcmp(glob, "*") == 0;
    }
    free(text);
    return is_allowed;
}

bool client_may_call(const struct client *client, struct span endpoint)
{
    return !client_is_restricted(client) || allows(client, "", endpoint);
}

static bool allows_string(const struct client *client, const char *kind, struct span string)
{
    struct buf scratch = {0};
    bool is_allowed = allows(client, kind, js_text(string, &scratch));
    buf_free(&scratch);
    return is_allowed;
}

/* A member, or null if a server could read another in its place: some take the last of a name, and
 * Go's ignore letter case. Go also folds U+017F to "s", so a name beyond ASCII counts as another.
 */
static struct span sole_member(struct span object, const char *name)
{
    struct buf scratch = {0};
    struct span found = SPAN_NONE;
    for (struct js_walk w = js_members(object); js_next(&w); scratch.n = 0) {
        struct span text = js_text(w.name, &scratch);
        if (span_is_nocase(text, name) || span_contains(text, "\u017f"))
            found = found.n == 0 && span_is(text, name) ? w.value : SPAN("null");
    }
    buf_free(&scratch);
    return found;
}

static bool may_complete(const struct client *client, struct span ref)
{
    if (js_is(sole_member(ref, "type"), "ref/prompt"))
        return allows_string(client, PROMPT, sole_member(ref, "name"));
    return js_is(sole_member(ref, "type"), "ref/resource") &&
           allows_string(client, RESOURCE, sole_member(ref, "uri"));
}

static bool may_listen(const struct client *client, struct span filter)
{
    struct span uris = sole_member(filter, "resourceSubscriptions");
    for (struct js_walk w = js_elements(uris); js_next(&w);)
        if (!allows_string(client, RESOURCE, w.value))
            return false;
    return js_type(filter) != JS_NULL && (uris.n == 0 || js_type(uris) == JS_ARRAY);
}

static const struct {
    const char *method, *member, *kind, *name;
} lists[] = {
    {"resources/list", "resources", RESOURCE, "uri"},
    {"resources/templates/list", "resourceTemplates", RESOURCE, "uriTemplate"},
    {"prompts/list", "prompts", PROMPT, "name"},
};

bool client_may_request(const struct client *client, struct span method, struct span params)
{
    /* These show nothing of the server's, or are held to `allow` where they are answered. */
    static const char *const open[] = {"initialize", "server/discover", "logging/setLevel",
                                       "tools/list", "resources/unsubscribe"};
    if (!client_is_restricted(client) || span_starts(method, "tasks/"))
        return true;
    if (span_is(method, "resources/read") || span_is(method, "resources/subscribe"))
        return allows_string(client, RESOURCE, sole_member(params, "uri"));
    if (span_is(method, "prompts/get"))
        return allows_string(client, PROMPT, sole_member(params, "name"));
    if (span_is(method, "completion/complete"))
        return may_complete(client, sole_member(params, "ref"));
    if (span_is(method, "subscriptions/listen"))
        return may_listen(client, sole_member(params, "notifications"));
    bool is_open = false;
    for (size_t i = 0; i < COUNT(open); i++)
        is_open |= span_is(method, open[i]);
    for (size_t i = 0; i < COUNT(lists); i++)
        is_open |= span_is(method, lists[i].method);
    return is_open;
}

bool client_may_hear(const struct client *client, struct span method, struct span params)
{
    return !client_is_restricted(client) || !js_is(method, "notifications/resources/updated") ||
           allows_string(client, RESOURCE, js_get(params, "uri"));
}

bool client_filter_list(const struct client *client, struct span method, struct span result,
                        struct buf *out)
{
    size_t i = 0;
    while (i < COUNT(lists) && !span_is(method, lists[i].method))
        i++;
    if (i == COUNT(lists) || !client_is_restricted(client))
        return false;
    buf_printf(out, "{\"%s\":[", lists[i].member);
    for (struct js_walk w = js_elements(js_get(result, lists[i].member)); js_next(&w);) {
        if (allows_string(client, lists[i].kind, js_get(w.value, lists[i].name))) {
            js_comma(out);
            buf_add(out, w.value);
        }
    }
    buf_add_char(out, ']');
    js_add_members(out, result, (const char *[]){lists[i].member, NULL});
    buf_add_char(out, '}');
    return true;
}

void client_log_refusal(const struct client *client, const char *format, ...)
{
    static const struct rate lines = {10, 60 * UINT64_C(1000000)};
    static uint64_t bucket, skipped;
    if (rate_take(lines, &bucket, clock_now_us()) > 0) {
        skipped++;
        return;
    }
    struct buf line = {0};
    if (client != NULL)
        buf_printf(&line, " of client %s", client->name);
    buf_add_string(&line, ": ");
    va_list args;
    va_start(args, format);
    buf_vprintf(&line, format, args);
    va_end(args);
    if (skipped > 0)
        buf_printf(&line, " (%" PRIu64 " earlier refusals were not logged)", skipped);
    log_warning("refused a request%s", buf_string(&line));
    skipped = 0;
    buf_free(&line);
}
