#include "config/client_section.h"

#include "config/crosscheck.h"

struct client_config *client_section_open(struct loader *loader, const char *name)
{
    struct config *config = loader->config;
    for (size_t i = 0; i < config->client_count; i++)
        if (strcmp(config->clients[i].name, name) == 0)
            return NULL;
    config->clients =
        xrealloc(config->clients, (config->client_count + 1) * sizeof *config->clients);
    struct client_config *client = &config->clients[config->client_count++];
    *client = (struct client_config){.name = xstrdup(name)};
    section_set_defaults(IN_CLIENT, client);
    return client;
}

static unsigned line_of(const struct loader *loader, const char *key_name)
{
    return loader->lines[key_index(key_find_in(IN_CLIENT, span_of(key_name)))];
}

void client_section_close(struct loader *loader, struct client_config *client, unsigned line)
{
    client->line = line;
    client->has_format = line_of(loader, "format") > 0;
    client->has_max_tokens = line_of(loader, "max_tokens") > 0;
    unsigned file_line = line_of(loader, "api_key_file");
    if (line_of(loader, "api_key") == 0 && file_line == 0)
        loader_fail(loader, line, "[client %s] has no key (add api_key or api_key_file)",
                    client->name);
    for (size_t i = 0; i < client->api_key_files.count; i++) {
        char *key = crosscheck_read_secret(loader, file_line, "api_key_file",
                                           client->api_key_files.items[i]);
        if (key != NULL)
            strings_add(&client->api_keys, key);
    }
    for (const struct client_config *other = loader->config->clients; other < client; other++)
        for (size_t i = 0; i < client->api_keys.count; i++)
            if (strings_contain(&other->api_keys, client->api_keys.items[i]))
                loader_fail(loader, line,
                            "[client %s] has a key of [client %s] (give each its own)",
                            client->name, other->name);
}

void client_sections_check(struct loader *loader)
{
    const struct config *config = loader->config;
    for (size_t i = 0; i < config->client_count; i++) {
        const struct client_config *client = &config->clients[i];
        if (config->server.api_key != NULL &&
            strings_contain(&client->api_keys, config->server.api_key))
            loader_fail(loader, client->line,
                        "[client %s] has the api_key of [server] (give each its own)",
                        client->name);
    }
    if (config->client_count > 0 &&
        strings_contain(&config->upstream.forward_header, "authorization"))
        loader_fail(loader, loader_line(loader, "forward_header"),
                    "forward_header: Authorization carries the keys of the [client] sections, "
                    "which must not reach the upstream (keep one of the two)");
}
