#include "proxy/core/policy/client.h"

#include <inttypes.h>
#include <sodium.h>

#include "base/log.h"
#include "proxy/loop/timer.h"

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
    return client != NULL && (client->config == NULL || client->config->allow.count > 0);
}

bool client_may_call(const struct client *client, struct span endpoint)
{
    if (!client_is_restricted(client))
        return true;
    char *name = span_dup(endpoint);
    bool is_allowed = false;
    for (size_t i = 0; client->config != NULL && i < client->config->allow.count && !is_allowed;
         i++)
        is_allowed = rule_name_matches(client->config->allow.items[i], name);
    free(name);
    return is_allowed;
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
