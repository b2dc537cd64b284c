#include "proxy/upstream/transport/upstream_context.h"

#include <assert.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/loop/timer.h"
#include "proxy/upstream/http/http_client.h"

bool upstream_context_init(struct upstream_context *upstream, const struct upstream_config *config,
                           struct buf *why)
{
    *upstream = (struct upstream_context){
        .config = *config,
        .diagnostics = {LEVEL_INFO, "upstream", &upstream->config.secrets},
        .stray_errors = {LEVEL_WARNING, "the upstream sent an error that names no request",
                         &upstream->config.secrets},
        .invalid_tools = {LEVEL_WARNING, "left a tool out of the list", &upstream->config.secrets},
        .noise = {LEVEL_WARNING, "skipped upstream output that is no message",
                  &upstream->config.secrets},
    };
    if (config->url != NULL)
        upstream->http = http_new(&upstream->config, why);
    else if (config->command.count == 0)
        buf_add_string(why, "there is no upstream: give a command or a url");
    return upstream->http != NULL || (config->url == NULL && config->command.count > 0);
}

void upstream_context_configure(struct upstream_context *upstream,
                                const struct upstream_config *config)
{
    upstream->config.forward_cancel = config->forward_cancel;
    upstream->config.max_processes = config->max_processes;
    upstream->config.process_idle_ms = config->process_idle_ms;
    upstream->config.isolates_clients = config->isolates_clients;

    struct buf why = {0};
    patterns_free(&upstream->suspect_log);
    for (size_t i = 0; i < config->suspect_log.count; i++)
        patterns_add(&upstream->suspect_log, config->suspect_log.items[i], &why);
    assert(why.n == 0); /* the file's reader has compiled them */
}

/* Without the caller's header a fixed one may be sent, and then the denial is about ours. */
bool upstream_forwards_credentials(const struct upstream_context *upstream, struct span headers)
{
    const struct upstream_config *config = &upstream->config;
    bool has_fixed = false;
    for (size_t i = 0; i < config->header.count; i++)
        has_fixed |= span_starts_nocase(span_of(config->header.items[i]), "authorization:");
    for (struct span rest = headers; rest.n > 0;)
        has_fixed &= !span_starts_nocase(span_cut(&rest, '\n'), "authorization:");
    return !has_fixed && strings_contain(&config->forward_header, "authorization");
}

void upstream_context_free(struct upstream_context *upstream)
{
    patterns_free(&upstream->suspect_log);
    http_free(upstream->http);
    throttle_free(&upstream->diagnostics);
    throttle_free(&upstream->noise);
    throttle_free(&upstream->invalid_tools);
    throttle_free(&upstream->stray_errors);
    buf_free(&upstream->last_output);
}

void upstream_context_hold(struct upstream_context *upstream)
{
    upstream->busy++;
}

void upstream_context_release(struct upstream_context *upstream)
{
    if (--upstream->busy == 0 && upstream->on_idle != NULL)
        timer_start(upstream->on_idle, 0);
}

/* So that one wrong header cannot cut the proxy off for days. */
enum { PAUSE_MAX_S = 60 * 60 };

void pauses_add(struct pauses *pauses, struct span identity, int status, uint64_t seconds,
                uint64_t now_ms)
{
    struct pause pause = {XXH3_64bits(identity.p, identity.n),
                          now_ms + MIN(seconds, PAUSE_MAX_S) * 1000, status};
    struct pause *slot = &pauses->items[0];
    for (size_t i = 0; i < COUNT(pauses->items) && slot->identity != pause.identity; i++)
        if (pauses->items[i].identity == pause.identity ||
            pauses->items[i].until_ms < slot->until_ms)
            slot = &pauses->items[i];
    if (slot->identity != pause.identity || slot->until_ms < pause.until_ms)
        *slot = pause;
}

unsigned pauses_left(const struct pauses *pauses, struct span identity, uint64_t now_ms,
                     int *status)
{
    uint64_t hash = XXH3_64bits(identity.p, identity.n);
    for (size_t i = 0; i < COUNT(pauses->items); i++) {
        const struct pause *pause = &pauses->items[i];
        if (pause->identity == hash && pause->until_ms > now_ms) {
            *status = pause->status;
            return (unsigned)((pause->until_ms - now_ms + 999) / 1000);
        }
    }
    return 0;
}
