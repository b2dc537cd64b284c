#include "proxy/core/features/watch/restart_on.h"

#include <sys/param.h>

#include "proxy/core/flight/flight.h"
#include "proxy/loop/timer.h"

/* If a new child takes longer to start, the old one answers, and its answers are suspect. */
enum { START_WAIT_MS = 5000 };

struct restart_on {
    struct feature feature;
    struct wait_queue flights;
    uint64_t began_ms; /* of the last restart, or of an earlier one that has not ended */
};

static const struct strings *watch_names(const struct pipeline *pipeline)
{
    return &pipeline->registry->settings->config->upstream.restart_on;
}

static void begin(struct restart_on *restart)
{
    struct upstream *upstream = restart->feature.pipeline->upstream;
    if (!upstream_status(upstream).is_restarting)
        restart->began_ms = loop_now_ms();
    upstream_restart(upstream);
}

bool restart_on_change(struct restart_on *restart, const struct watch_config *watch)
{
    if (!strings_contain(watch_names(restart->feature.pipeline), watch->name))
        return false;
    begin(restart);
    return true;
}

void restart_on_restarted(struct restart_on *restart)
{
    wait_queue_wake(&restart->flights);
}

static bool needs_new_child(const struct flight *flight)
{
    const struct rule *rule = &flight->request.policy->rule;
    bool remembers = rule->restart_if_suspect;
    for (size_t i = 0; i < rule->invalidate_on.count; i++)
        remembers |= strings_contain(watch_names(flight->pipeline), rule->invalidate_on.items[i]);
    return remembers && flight->request.origin != ORIGIN_PROXY;
}

/* A flight's slot has the time of the last restart that began before it asked. */
static enum hook_result before_ask(struct feature *feature, struct flight *flight)
{
    struct restart_on *restart = CONTAINER_OF(feature, struct restart_on, feature);
    flight->slots[feature->slot].number = restart->began_ms;
    flight->wait.deadline_ms =
        restart->began_ms + MIN(START_WAIT_MS, flight->request.timeout_ms / 2);
    /* A refresh that depends on its caller's session has to ask while that is still there. */
    if (flight->wait.deadline_ms <= loop_now_ms() || !needs_new_child(flight) ||
        !upstream_status(feature->pipeline->upstream).is_restarting ||
        (flight->leader == NULL && flight->request.has_own_key))
        return HOOK_GO_ON;
    wait_queue_add(&restart->flights, &flight->wait);
    return HOOK_WAIT;
}

/* A child that remembers a suspect answer would give it again, and log nothing the next time. */
static enum hook_result before_store(struct feature *feature, struct flight *flight)
{
    struct restart_on *restart = CONTAINER_OF(feature, struct restart_on, feature);
    const struct upstream_reply *reply = &flight->reply;
    if (!needs_new_child(flight))
        return HOOK_GO_ON;
    if (reply->logged_trouble) { /* suspect_log marks this answer, or asks again */
        if (flight->request.policy->rule.restart_if_suspect && !reply->is_outdated &&
            !upstream_status(feature->pipeline->upstream).is_restarting)
            begin(restart);
    } else if (reply->is_outdated) {
        if (flight->slots[feature->slot].number == restart->began_ms && flight_code(flight) == 0)
            flight->suspect =
                "the server is being restarted, and may have answered from its memory";
        flight_refuse(flight, NOT_STORED_INVALIDATED);
    }
    return HOOK_GO_ON;
}

static void stop(struct feature *feature)
{
    struct restart_on *restart = CONTAINER_OF(feature, struct restart_on, feature);
    restart->began_ms = 0;
    restart_on_restarted(restart);
}

static void free_feature(struct feature *feature)
{
    wait_queue_free(&CONTAINER_OF(feature, struct restart_on, feature)->flights);
}

struct restart_on *restart_on_add(struct pipeline *pipeline)
{
    struct restart_on *restart = xmalloc(sizeof *restart);
    *restart = (struct restart_on){{.before_ask = before_ask,
                                    .before_store = before_store,
                                    .stop = stop,
                                    .free = free_feature}};
    wait_queue_init(&restart->flights);
    pipeline_add(pipeline, &restart->feature);
    return restart;
}
