/* The fleet's hooks that get and put answers. Another proxy may have an answer, be fetching it, or
 * have given the cursor that a call brings. */
#include <sys/param.h>

#include "base/memory.h"
#include "cache/frame.h"
#include "proxy/core/call.h"
#include "proxy/core/entry/entry_build.h"
#include "proxy/core/feature_list.h"
#include "proxy/core/features/fleet/shared_tier.h"
#include "proxy/core/flight/flight.h"
#include "proxy/fleet/lease.h"

enum {
    PATIENCE_MS = 500, /* a slow shared store must leave a call most of its timeout */
    PATIENCE_SHARE = 4,
    IMPORT_WAIT_MS = 2000,
};

struct shared_fetch {
    struct feature feature;
    struct shared_tier *tier;
    struct fleet *fleet;     /* the tier's */
    struct buf observations; /* what each watch saw last */
};

struct observation {
    struct key tag, seen;
};

/* In the slot of a flight whose answer may go to the shared store. */
struct sharing {
    struct flight *flight;
    struct fleet *fleet;
    struct fleet_position position; /* as it was when the call began */
    struct lease *lease;            /* NULL unless the answer was sought there */
};

static struct shared_fetch *shared_of(struct feature *feature)
{
    return CONTAINER_OF(feature, struct shared_fetch, feature);
}

/* What the watches saw */

static struct observation *find_observation(const struct shared_fetch *shared,
                                            const struct key *tag)
{
    struct observation *all = (struct observation *)shared->observations.p;
    for (size_t i = 0; i < shared->observations.n / sizeof *all; i++)
        if (memcmp(&all[i].tag, tag, sizeof *tag) == 0)
            return &all[i];
    return NULL;
}

static void on_observed(struct feature *feature, const struct key *tag, const struct key *seen,
                        bool is_change)
{
    (void)is_change;
    struct shared_fetch *shared = shared_of(feature);
    struct observation *known = find_observation(shared, tag);
    if (seen != NULL && known != NULL)
        known->seen = *seen;
    else if (seen != NULL)
        buf_add_bytes(&shared->observations, &(struct observation){*tag, *seen}, sizeof *known);
}

/* A call's key in the shared store includes what the endpoint's watches saw last, so that a proxy
 * whose node is a block behind shares nothing with those that are ahead. */
static struct key shared_key(const struct shared_fetch *shared, const struct request *request)
{
    const struct policy *policy = request->policy;
    struct key key = request->key;
    for (size_t i = 0; i < policy->rule.invalidate_on.count; i++) {
        const struct observation *known = find_observation(shared, &policy->watch_tags[i]);
        key = KEY_OF(key_span(&key), known != NULL ? key_span(&known->seen) : SPAN_NONE);
    }
    return key;
}

/* Before a flight asks the upstream */

static bool on_answer(void *context, struct frame *frame)
{
    struct sharing *sharing = context;
    struct flight *f = sharing->flight;
    struct cached_response response = {0};
    if (!memory_has_room(2 * frame->bytes.n))
        return false;
    bool is_sound = frame->role == FRAME_CURRENT &&
                    span_equal(key_span(&frame->key), key_span(&f->write.key)) &&
                    span_equal(frame->entry.endpoint, f->request.name) &&
                    entry_from_frame(&response, frame) && !response.no_cache;
    sharing->fleet->counts.refused_frames += !is_sound;
    struct lifetimes lifetimes = policy_lifetimes(f->request.policy, &response);
    struct generations any = {0};
    if (!is_sound || entry_is_outdated(&response, f->request.policy) ||
        freshness_at(frame->entry.stored, any, any, &lifetimes, moment_now()).state != FRESH) {
        cached_response_free(&response);
        return false;
    }
    f->response = response;
    f->write.imported = blob_copy(frame->bytes);
    f->write.answered = frame->entry.stored;
    wait_wake(&f->wait, WAIT_DONE);
    return true;
}

static void on_turn(void *context)
{
    wait_wake(&((struct sharing *)context)->flight->wait, WAIT_DONE);
}

static void stop_seeking(struct wait *wait)
{
    struct sharing *sharing = wait->target;
    lease_free(sharing->lease);
    sharing->lease = NULL;
}

/* An entry that is kept warm is refreshed by whichever proxy comes first. */
static uint64_t max_age_for(const struct request *request)
{
    uint64_t ttl_ms = request->policy->rule.ttl_ms;
    if (request->origin == ORIGIN_KEEP_WARM)
        return ttl_ms / 2;
    return request->cache_use == CACHE_REFRESH ? 0 : ttl_ms;
}

/* Lists and resources stay local, since each proxy hears of their changes from its own upstream. */
static bool may_share(const struct request *request)
{
    return request_is_tool(request) && request->origin != ORIGIN_PROXY &&
           request->cache_use < CACHE_BYPASS && request->policy->rule.scope != SCOPE_SESSION;
}

static enum hook_result seek(struct shared_fetch *shared, struct flight *f, struct span tags)
{
    const struct request *request = &f->request;
    void **slot = &f->slots[shared->feature.slot].pointer;
    if (*slot != NULL || !may_share(request) || !fleet_is_usable(shared->fleet))
        return HOOK_GO_ON;
    struct sharing *sharing = *slot = xmalloc(sizeof *sharing);
    *sharing = (struct sharing){f, shared->fleet, shared->fleet->position};
    /* A refresh that depends on its caller's session has to ask while that is still there. */
    if (!f->is_joinable || (f->leader == NULL && request->has_own_key))
        return HOOK_GO_ON;

    struct lease_request seeking = {
        .key = shared_key(shared, request),
        .tags = tags,
        .max_age_ms = max_age_for(request),
        .patience_ms = MIN(PATIENCE_MS, request->timeout_ms / PATIENCE_SHARE),
        .on_answer = on_answer,
        .on_turn = on_turn,
        .context = sharing,
    };
    sharing->lease = lease_seek(shared->fleet, &seeking);
    wait_begin(&f->wait, stop_seeking, sharing);
    return HOOK_WAIT;
}

static enum hook_result before_ask(struct feature *feature, struct flight *f)
{
    struct shared_fetch *shared = shared_of(feature);
    struct buf tags = {0};
    policy_list_tags(f->request.policy, &tags);
    if (f->write.storage == STORE_BY_KEY && !f->write.as_fallback &&
        fleet_has_intent(shared->fleet, (const struct key *)tags.p, tags.n / sizeof(struct key)))
        flight_refuse(f, NOT_STORED_INVALIDATED);
    enum hook_result result = seek(shared, f, buf_span(&tags));
    buf_free(&tags);
    return result;
}

/* After it has asked */

/* No answer is coming soon, so other proxies that wait for it ask for themselves. */
static void release_lease(struct feature *feature, struct flight *f)
{
    const struct sharing *sharing = f->slots[feature->slot].pointer;
    if (sharing != NULL && sharing->lease != NULL && f->state != FLIGHT_PREPARING)
        lease_release(sharing->lease);
}

static void on_store(struct feature *feature, struct flight *f, struct barrier *barrier)
{
    const struct sharing *sharing = f->slots[feature->slot].pointer;
    if (sharing == NULL || f->write.imported != NULL || f->write.storage < STORE_SHAREABLE)
        return;
    struct entry entry = cache_write_shared_entry(&f->write, f->request.policy, &f->response);
    if (f->write.storage != STORE_BY_KEY || sharing->lease == NULL ||
        !lease_put(sharing->lease, &f->write.key, &entry, barrier_on_done, barrier)) {
        barrier->pending +=
            shared_answer_put(sharing->fleet, &(struct fencing_token){sharing->position}, NULL,
                              &entry, barrier_on_done, barrier);
        return;
    }
    barrier->pending++;
    /* The others drop their copies, and so come for the answer that has just been put. */
    if (max_age_for(&f->request) == 0 && lease_may_have_earlier(sharing->lease))
        shared_tier_announce(shared_of(feature)->tier,
                             &(struct fleet_event){EVENT_REFRESHED, f->write.key}, barrier);
}

/* Most 404s are for what never was, and the fleet's log is spared those. The shared store cannot
 * tell of an answer from before a watch's change, which may still be served as a stale one. */
static void on_gone(struct feature *feature, struct flight *f, bool had_success,
                    struct barrier *barrier)
{
    struct shared_fetch *shared = shared_of(feature);
    const struct sharing *sharing = f->slots[feature->slot].pointer;
    const struct rule *rule = &f->request.policy->rule;
    bool may_be_elsewhere =
        had_success ||
        (sharing != NULL && sharing->lease != NULL && lease_may_have_earlier(sharing->lease)) ||
        (rule->invalidate_on.count > 0 && rule->stale_if_error_ms > 0);
    if (f->write.imported != NULL || rule->scope == SCOPE_SESSION || !may_be_elsewhere)
        return;
    struct fleet_event gone = {EVENT_GONE, f->request.key, shared_key(shared, &f->request)};
    shared_tier_announce(shared->tier, &gone, barrier);
}

static void on_flight_freed(struct feature *feature, struct flight *f)
{
    struct sharing *sharing = f->slots[feature->slot].pointer;
    if (sharing != NULL)
        lease_free(sharing->lease);
    free(sharing);
}

/* Cursors */

/* A request to the shared store that a barrier waits for. */
struct transfer {
    struct shared_fetch *shared;
    struct barrier *barrier;
    const struct entry *result; /* to be put; the barrier keeps it */
    uint64_t answer_id;         /* to be got */
    struct blob *frame;
};

static void free_transfer(void *context)
{
    blob_unref(((struct transfer *)context)->frame);
    free(context);
}

static void on_origin(void *context, const struct redisReply *reply)
{
    struct transfer *put = context;
    struct fleet *fleet = put->shared->fleet;
    struct fencing_token token = {fleet->position};
    token.position.seq = (uint64_t)reply_number(reply);
    struct key key; /* so that a purge of the answer's key selects the result too */
    bool has_key =
        store_find_key(put->shared->feature.pipeline->store, put->result->source_id, &key);
    if (reply_number(reply) < 0 || !shared_answer_put(fleet, &token, has_key ? &key : NULL,
                                                      put->result, barrier_on_done, put->barrier))
        barrier_on_done(put->barrier);
    free_transfer(put);
}

/* A query's result goes there only if its answer has, and so need not stay on this proxy. */
static void on_store_result(struct feature *feature, const struct entry *entry,
                            struct barrier *barrier)
{
    struct shared_fetch *shared = shared_of(feature);
    if (!fleet_is_usable(shared->fleet))
        return;
    struct transfer *put = xmalloc(sizeof *put);
    *put = (struct transfer){shared, barrier, entry};
    barrier->pending++;
    FLEET_RUN(shared->fleet, on_origin, put, "origin", WORD_OF(entry->source_id));
}

static bool is_sound(const struct frame *frame, uint64_t answer_id)
{
    struct cached_response response = {0};
    bool is_read = frame->entry.id == answer_id && entry_from_frame(&response, frame);
    cached_response_free(&response);
    return is_read;
}

static void on_found(void *context, const struct redisReply *reply)
{
    struct transfer *get = context;
    struct store *store = get->shared->feature.pipeline->store;
    struct frame frame, own = {0};
    /* Another call may have stored it by its key meanwhile, and this write would replace that. */
    store_read_begin(store);
    bool is_here = store_find_id(store, get->answer_id, &own.entry);
    store_read_end(store);
    if (is_here || !shared_answer_read(get->shared->fleet, &frame, reply) ||
        !is_sound(&frame, get->answer_id)) {
        barrier_on_stored(get->barrier, is_here);
        return;
    }
    /* With our own tags, its cursors tell of the invalidations that follow. */
    const struct endpoint *source =
        registry_find(get->shared->feature.pipeline->registry, frame.entry.endpoint);
    struct buf bytes = {0};
    if (source != NULL)
        entry_note_tags(&bytes, store, source->policy, false);
    size_t tags_size = bytes.n;
    buf_add(&bytes, frame.bytes);
    get->frame = blob_take(&bytes);
    frame_read(&own, span_after(get->frame->bytes, tags_size));
    own.entry.tags = (struct span){get->frame->bytes.p, tags_size};
    own.entry.stored = frame.entry.stored;
    store_put_aside(store, frame.role != FRAME_KEYLESS ? &frame.key : NULL, &own.entry,
                    barrier_on_stored, get->barrier);
}

/* The answer behind another proxy's cursor is first copied to the local store. */
static enum hook_result import_answer(struct feature *feature, struct call *call)
{
    struct shared_fetch *shared = shared_of(feature);
    if (!fleet_is_usable(shared->fleet))
        return HOOK_GO_ON;
    struct transfer *get = xmalloc(sizeof *get);
    *get = (struct transfer){shared, .answer_id = call->cursor_id};
    FLEET_RUN(shared->fleet, on_found, get, "find", WORD_OF(get->answer_id));
    get->barrier = barrier_new(&call->wait, IMPORT_WAIT_MS, free_transfer, get);
    return HOOK_WAIT;
}

static void free_feature(struct feature *feature)
{
    buf_free(&shared_of(feature)->observations);
}

void shared_fetch_add(struct pipeline *pipeline, struct shared_tier *tier)
{
    struct shared_fetch *shared = xmalloc(sizeof *shared);
    *shared = (struct shared_fetch){{.not_found = import_answer,
                                     .before_ask = before_ask,
                                     .timed_out = release_lease,
                                     .refused = release_lease,
                                     .store = on_store,
                                     .flight_freed = on_flight_freed,
                                     .store_result = on_store_result,
                                     .observed = on_observed,
                                     .free = free_feature,
                                     .gone = on_gone},
                                    tier,
                                    shared_tier_fleet(tier)};
    pipeline_add(pipeline, &shared->feature);
}
