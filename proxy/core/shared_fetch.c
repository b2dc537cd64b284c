#include "proxy/core/shared_fetch.h"

#include <sys/param.h>

#include "base/memory.h"
#include "proxy/core/entry/shared_frame.h"
#include "proxy/core/flight_reply.h"
#include "proxy/core/shared_tier.h"

/* A slow shared store must leave a call most of its timeout. */
enum { PATIENCE_MS = 500, PATIENCE_SHARE = 4 };

/* Lists and resources stay local, since each proxy hears of their changes from its own upstream. */
static bool may_share(const struct flight *f, const struct call *call)
{
    return call_is_tool(call) && !f->is_ours && call->cache_use < CACHE_BYPASS &&
           f->policy->rule.scope != SCOPE_SESSION;
}

static bool on_answer(void *context, struct frame *frame)
{
    struct flight *f = context;
    struct cached_response response = {0};
    if (!memory_has_room(2 * frame->bytes.n))
        return false;
    bool is_sound = frame->role == FRAME_CURRENT &&
                    span_equal(key_span(&frame->key), key_span(&f->write.key)) &&
                    span_is(frame->entry.endpoint, f->policy->name) &&
                    shared_frame_read(&response, frame) && !response.no_cache;
    f->write.fleet->counts.refused_frames += !is_sound;
    if (!is_sound || moment_age_ms(frame->entry.stored, moment_now()) >=
                         policy_lifetimes(f->policy, &response).ttl_ms) {
        cached_response_free(&response);
        return false;
    }
    f->response = response;
    f->write.imported = blob_copy(frame->bytes);
    f->write.answered = frame->entry.stored;
    f->may_take_shared = false;
    flight_on_shared_answer(f);
    return true;
}

static void on_turn(void *context)
{
    struct flight *f = context;
    f->may_take_shared = false;
    f->write.asked = moment_now();
    if (f->leader == NULL)
        f->leader = TAILQ_FIRST(&f->waiters);
    if (f->leader != NULL)
        f->ask(f, f->leader);
    else if (f->refresh != NULL)
        f->ask(f, &f->refresh->call);
    else
        flight_free(f);
}

/* The session may end meanwhile, so the refresh is made without it. */
static struct refresh *copy_request(const struct flight *f, const struct call *call)
{
    struct refresh *copy = xmalloc(sizeof *copy);
    *copy = (struct refresh){{.caller = call->caller,
                              .name = call->name,
                              .arguments = call->arguments,
                              .params = call->params,
                              .policy = f->policy,
                              .deadline_ms = call->deadline_ms}};
    struct span *spans[] = {&copy->call.name, &copy->call.arguments, &copy->call.params};
    copy->call.caller.session = NULL;
    caller_copy(&copy->bytes, &copy->call.caller, spans, 3);
    return copy;
}

/* An entry that is kept warm is refreshed by whichever proxy comes first. */
static uint64_t max_age_for(const struct call *call)
{
    uint64_t ttl_ms = call->policy->rule.ttl_ms;
    if (call->origin == ORIGIN_KEEP_WARM)
        return ttl_ms / 2;
    return call->cache_use == CACHE_REFRESH ? 0 : ttl_ms;
}

bool shared_fetch_start(struct flight *f, const struct call *call,
                        void (*ask)(struct flight *f, const struct call *call))
{
    struct shared_tier *tier = f->flights->cache->shared;
    if (tier == NULL || !may_share(f, call) || !fleet_is_usable(tier->fleet))
        return false;
    f->write.fleet = tier->fleet;
    f->write.position = tier->fleet->position;
    bool is_refresh = f->waiter_count == 0;
    if (!f->is_joinable ||
        (is_refresh && upstream_caller_state(f->flights->upstream, &call->caller).has_roots))
        return false;

    struct buf tags = {0};
    policy_list_tags(f->policy, &tags);
    struct lease_request request = {
        .key = shared_tier_key(tier, f->policy, &f->write.key),
        .tags = buf_span(&tags),
        .max_age_ms = max_age_for(call),
        .patience_ms = MIN(PATIENCE_MS, f->policy->rule.timeout_ms / PATIENCE_SHARE),
        .on_answer = on_answer,
        .on_turn = on_turn,
        .context = f,
    };
    f->ask = ask;
    f->refresh = is_refresh ? copy_request(f, call) : NULL;
    f->may_take_shared = request.max_age_ms > 0;
    f->write.lease = lease_seek(tier->fleet, &request);
    buf_free(&tags);
    return true;
}
