#include "proxy/upstream/transport/upstream_context.h"

#include "proxy/loop/timer.h"
#include "proxy/upstream/http/client.h"

static char *copy_string(const char *string)
{
    return string != NULL ? xstrdup(string) : NULL;
}

static struct strings copy_strings(const struct strings *list)
{
    struct strings copy = {0};
    for (size_t i = 0; i < list->count; i++)
        strings_add(&copy, xstrdup(list->items[i]));
    return copy;
}

bool site_init(struct site *site, const struct upstream_config *config, struct buf *why)
{
    *site = (struct site){
        .config = *config,
        .diagnostics = {LEVEL_INFO, "upstream"},
        .noise = {LEVEL_WARNING, "skipped upstream output that is no message"},
    };
    site->config.command = copy_strings(&config->command);
    site->config.environment = copy_strings(&config->environment);
    site->config.header = copy_strings(&config->header);
    site->config.forward_header = copy_strings(&config->forward_header);
    site->config.url = copy_string(config->url);
    site->config.directory = copy_string(config->directory);
    site->config.ca_file = copy_string(config->ca_file);

    if (config->url != NULL)
        site->http = http_new(&site->config, why);
    else if (config->command.count == 0)
        buf_add_string(why, "there is no upstream: give a command or a url");
    return site->http != NULL || (config->url == NULL && config->command.count > 0);
}

void site_free(struct site *site)
{
    http_free(site->http);
    throttle_free(&site->diagnostics);
    throttle_free(&site->noise);
    strings_free(&site->config.command);
    strings_free(&site->config.environment);
    strings_free(&site->config.header);
    strings_free(&site->config.forward_header);
    free(site->config.url);
    free(site->config.directory);
    free(site->config.ca_file);
}

void site_hold(struct site *site)
{
    site->busy++;
}

void site_release(struct site *site)
{
    if (--site->busy == 0 && site->on_idle != NULL)
        timer_start(site->on_idle, 0);
}
