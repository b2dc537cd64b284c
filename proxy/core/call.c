#include "proxy/core/call.h"

#include "proxy/core/core.h"
#include "proxy/core/lookup.h"
#include "proxy/core/read_more.h"
#include "proxy/loop/timer.h"

enum { NAME_MAX_BYTES = 1024 };

/*
 * A name that is not listed may still be a tool. If no list could be read, or this caller may get
 * another list than ours, it may well be one that writes, and so no glob makes it cached.
 */
static struct policy *policy_for(const struct call *call, const struct endpoint *endpoint)
{
    struct core *core = call->core;
    if (endpoint != NULL)
        return policy_ref(endpoint->policy);
    bool may_write = !core->registry.known || call->caller.headers.n > 0 ||
                     !js_is_empty(call->caller.capabilities);
    struct policy *policy =
        policy_new(core->settings, call->name, may_write, &core->registry.unlisted);
    policy->is_unlisted = true;
    return policy;
}

static bool has_to_wait(struct call *call, const struct endpoint *endpoint)
{
    struct core *core = call->core;
    if (core->stopping)
        return false;
    if (endpoint == NULL && !call->has_awaited_catalog &&
        registry_look_again(&core->registry, &call->caller))
        return true;
    call->has_awaited_catalog = true;
    return !core->watches.settled && !call->is_ours && call->policy->rule.invalidate_on.count > 0;
}

/* Keys leave out the request's id and `_meta`, or identical calls would never match. */
static bool make_key(struct call *call)
{
    const struct strings *ignored = &call->policy->rule.key_ignore;
    struct buf canonical = {0}, repeated = {0};
    bool is_sound = js_canonical(&canonical, call->arguments.n > 0 ? call->arguments : SPAN("{}"),
                                 ignored->items, ignored->count, &repeated);
    if (is_sound)
        call->key =
            KEY_OF(key_span(&call->policy->salt), call->caller.headers, buf_span(&canonical));
    else
        deliver_refusal(call, 400, "the arguments have a duplicate member name: %.*s",
                        SPAN_ARG(buf_span(&repeated)));
    buf_free(&canonical);
    buf_free(&repeated);
    return is_sound;
}

static bool serve_stored(struct call *call, struct generations generations)
{
    struct found found;
    if (flight_join_landed(call, generations))
        return true;
    if (!lookup_key(&found, call->core, call->policy, &call->key, generations) ||
        found.freshness.state == EXPIRED)
        return false;
    struct delivery delivery = lookup_delivery(&found, call);
    const struct cached_response *response = lookup_load(&found, call, &delivery);
    if (response == NULL)
        return false;
    if (found.freshness.state == STALE_WHILE_REVALIDATING)
        flight_refresh(call, generations);
    deliver(call, response, &delivery);
    return true;
}

static void serve(struct call *call)
{
    const struct rule *rule = &call->policy->rule;
    struct store *store = call->core->store;
    if (rule->ttl_ms == 0 && !call->is_ours && !call->personal)
        stats_note_uncached(call->policy->stats, &call->key);
    if ((rule->ttl_ms == 0 && rule->not_found_ttl_ms == 0) || call->personal || call->is_ours) {
        flight_alone(call);
        return;
    }
    store_read_begin(store);
    struct generations generations = policy_stamps(call->policy, store);
    if (call->options.refresh || !serve_stored(call, generations))
        flight_share(call, generations);
    store_read_end(store);
}

void call_resume(struct call *call)
{
    struct core *core = call->core;
    const struct endpoint *endpoint = registry_find(&core->registry, call->name);
    bool is_built_in = endpoint != NULL && endpoint->built_in;
    policy_unref(call->policy);
    call->policy = policy_for(call, endpoint);
    call->deadline_ms = call->started_us / 1000 + call->policy->rule.timeout_ms;

    if (call->name.n > NAME_MAX_BYTES || memchr(call->name.p, '\0', call->name.n) != NULL) {
        call->name.n = call->name.n > NAME_MAX_BYTES ? NAME_MAX_BYTES : call->name.n;
        deliver_refusal(call, 404, "Unknown tool: a name has at most 1024 bytes, and no NUL");
    } else if (call->policy->rule.hide && !is_built_in && !call->is_ours) {
        deliver_refusal(call, 404, "Unknown tool: %.*s", SPAN_ARG(call->name));
    } else if (has_to_wait(call, endpoint)) {
        startup_queue_enter(&core->startup_queue, call);
    } else if ((call->prepare == NULL || call->prepare(call, endpoint)) && make_key(call)) {
        if (is_built_in)
            read_more_serve(call);
        else
            serve(call);
    }
}

void call_start(struct core *core, struct call *call)
{
    call->core = core;
    call->outcome = OUTCOME_BYPASS;
    call->started_us = uv_hrtime() / 1000;
    if (call->name.p == NULL)
        call->name = SPAN("");
    call_resume(call);
}

void call_abandon(struct call *call)
{
    switch (call->state) {
    case CALL_RUNNING:
        break;
    case CALL_IN_LOBBY:
        startup_queue_leave(&call->core->startup_queue, call);
        break;
    case CALL_IN_FLIGHT:
        flight_leave(call);
        break;
    case CALL_RENDERING:
        deliver_abandon(call);
        break;
    }
    policy_unref(call->policy);
    call->policy = NULL;
}
