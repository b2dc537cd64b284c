#include "proxy/core/features/fleet/shared_tier.h"

#include "cache/scan.h"
#include "proxy/core/call.h"

/* The store remembers two things across a restart: how far it has followed the log, in an internal
 * entry, and whether the others have missed an event of ours, as what a tag last observed. */
#define POSITION_KEY KEY_OF(SPAN("fleet position"))
#define OUTBOX_TAG KEY_OF(SPAN("fleet outbox"))

struct shared_tier {
    struct feature feature;
    struct fleet *fleet;
    struct store *store;
    struct fleet_position saving; /* the last that was given to the store */
    bool is_saving, has_unpublished;
    unsigned purges; /* and removals, under way */
};

struct purge {
    struct shared_tier *tier;
    struct scan scan;
};

static struct shared_tier *tier_of(struct feature *feature)
{
    return CONTAINER_OF(feature, struct shared_tier, feature);
}

struct fleet *shared_tier_fleet(const struct shared_tier *tier)
{
    return tier->fleet;
}

/* All entries of the upstream have this tag. */
static const struct key *tag_of_all(const struct shared_tier *tier)
{
    return &tier->feature.pipeline->registry->method_policies[0]->upstream_tag;
}

/* The position */

static struct fleet_position load_position(struct store *store)
{
    struct fleet_position position = {0};
    struct key key = POSITION_KEY;
    struct entry entry;
    struct span part;
    store_read_begin(store);
    if (store_find(store, &key, &entry) && entry_part(store, &entry, 0, &part) &&
        part.n == sizeof position)
        memcpy(&position, part.p, part.n);
    return store_read_end(store) ? position : (struct fleet_position){0};
}

static void save_position(struct shared_tier *tier);

static void on_position_stored(void *context, bool is_stored)
{
    struct shared_tier *tier = context;
    tier->is_saving = false;
    if (is_stored)
        save_position(tier);
}

static void on_events_committed(void *context, bool is_committed)
{
    struct shared_tier *tier = context;
    struct key key = POSITION_KEY;
    struct entry entry = {.id = entry_id_new(),
                          .stored = moment_now(),
                          .serve_ms = UINT64_MAX,
                          .keep_ms = UINT64_MAX,
                          .parts = {{(const char *)&tier->saving, sizeof tier->saving}}};
    tier->is_saving = is_committed && tier->fleet->state != FLEET_STOPPED;
    if (tier->is_saving)
        store_put(tier->store, &key, &entry, on_position_stored, tier);
}

/* The saved position may lag, which only makes a restart apply some events again. */
static void save_position(struct shared_tier *tier)
{
    const struct fleet_position *now = &tier->fleet->position;
    if (tier->is_saving || tier->purges > 0 || tier->fleet->state != FLEET_JOINED ||
        (now->seq == tier->saving.seq && strcmp(now->epoch, tier->saving.epoch) == 0))
        return;
    tier->saving = *now;
    tier->is_saving = true;
    store_invalidate(tier->store, NULL, on_events_committed, tier);
}

/* Our events */

/* Returns whether the store had the opposite. */
static bool note_unpublished(struct shared_tier *tier, bool has_unpublished)
{
    struct key tag = OUTBOX_TAG, value = {{1, has_unpublished}};
    tier->has_unpublished = has_unpublished;
    return store_observe(tier->store, &tag, &value);
}

void shared_tier_publish(struct shared_tier *tier, const struct fleet_event *event)
{
    if (!tier->has_unpublished)
        note_unpublished(tier, true);
    fleet_publish(tier->fleet, event);
}

static void on_invalidated(struct feature *feature, const struct key *tag)
{
    shared_tier_publish(tier_of(feature), &(struct fleet_event){EVENT_INVALIDATE, *tag});
}

/* Only a proxy's own change is published, and never the difference from what another saw, so
 * proxies that are a block apart do not keep invalidating each other. */
static void on_observed(struct feature *feature, const struct key *tag, const struct key *seen,
                        bool is_change)
{
    if (seen != NULL && is_change)
        shared_tier_publish(tier_of(feature), &(struct fleet_event){EVENT_WATCH, *tag, *seen});
}

static void on_intents(struct feature *feature, const struct write_intent *intents, size_t count)
{
    fleet_set_intents(tier_of(feature)->fleet, intents, count);
}

static void on_confirmed(void *barrier, bool is_confirmed)
{
    (void)is_confirmed; /* the fleet reports a failure itself */
    barrier_on_done(barrier);
}

static void on_commit(struct feature *feature, struct barrier *barrier)
{
    barrier->pending += fleet_confirm(tier_of(feature)->fleet, on_confirmed, barrier);
}

void shared_tier_announce(struct shared_tier *tier, const struct fleet_event *event,
                          struct barrier *barrier)
{
    shared_tier_publish(tier, event);
    on_commit(&tier->feature, barrier);
}

/* The others' events */

static void on_removed(void *context, bool is_finished)
{
    struct shared_tier *tier = context;
    /* What a stop has cut short is applied again, since the position is not saved past it. */
    if (!is_finished && tier->fleet->state != FLEET_STOPPED)
        store_invalidate(tier->store, tag_of_all(tier), NULL, NULL);
    tier->purges--;
    fleet_release(tier->fleet);
}

static void on_purged(void *context, bool is_finished)
{
    struct purge *purge = context;
    on_removed(purge->tier, is_finished);
    free((char *)purge->scan.selection.glob);
    free((char *)purge->scan.selection.key);
    free(purge);
}

static void start_purge(struct shared_tier *tier, struct selection selection)
{
    struct purge *purge = xmalloc(sizeof *purge);
    selection.glob = selection.glob != NULL ? xstrdup(selection.glob) : NULL;
    selection.key = selection.key != NULL ? xstrdup(selection.key) : NULL;
    *purge = (struct purge){tier, {selection, .purges = true}};
    store_scan(tier->store, &purge->scan, on_purged, purge);
}

static void on_event(void *context, const struct fleet_event *event)
{
    struct shared_tier *tier = context;
    if (event == NULL || event->kind == EVENT_INVALIDATE || event->kind == EVENT_WATCH) {
        store_invalidate(tier->store, event != NULL ? &event->tag : tag_of_all(tier), NULL, NULL);
    } else {
        tier->purges++;
        fleet_hold(tier->fleet);
        if (event->kind == EVENT_PURGE)
            start_purge(tier, event->selection);
        else
            store_remove(tier->store, &event->tag, true, on_removed, tier);
    }
    if (event != NULL && event->kind == EVENT_WATCH)
        for (EACH_FEATURE(feature, &tier->feature.pipeline->hooks, observed))
            feature->observed(feature, &event->tag, NULL, true);
}

static void on_secret(void *context, const struct key *secret)
{
    store_set_secret(((struct shared_tier *)context)->store, secret->bytes);
}

static void on_change(void *context)
{
    struct shared_tier *tier = context;
    if (tier->has_unpublished && tier->fleet->outbox_count == 0)
        note_unpublished(tier, false);
    save_position(tier);
    if (tier->feature.admit != NULL && tier->fleet->state != FLEET_STARTING) {
        tier->feature.admit = NULL;
        pipeline_update_hooks(tier->feature.pipeline);
        pipeline_wake(tier->feature.pipeline);
    }
}

static enum hook_result await_start(struct feature *feature, struct call *call)
{
    (void)feature;
    return call->request.origin != ORIGIN_PROXY ? HOOK_WAIT : HOOK_GO_ON;
}

static void stop(struct feature *feature)
{
    fleet_stop(tier_of(feature)->fleet);
}

static void free_feature(struct feature *feature)
{
    fleet_free(tier_of(feature)->fleet);
}

struct shared_tier *shared_tier_add(struct pipeline *pipeline, const struct cache_config *config)
{
    struct store *store = pipeline->store;
    struct shared_tier *tier = xmalloc(sizeof *tier);
    *tier = (struct shared_tier){{.admit = await_start,
                                  .invalidated = on_invalidated,
                                  .intents = on_intents,
                                  .commit = on_commit,
                                  .observed = on_observed,
                                  .stop = stop,
                                  .free = free_feature},
                                 .store = store,
                                 .saving = load_position(store)};
    pipeline_add(pipeline, &tier->feature);
    struct key secret, outbox = OUTBOX_TAG;
    memcpy(&secret, store_secret(store), sizeof secret);
    tier->fleet = fleet_new(config->shared_url, config->name_space, &secret, tier->saving,
                            &(struct fleet_hooks){on_event, on_secret, on_change, tier});
    /* The last run ended with events that it had not published, and which are not known now. */
    if (store_generation_gain(store, &outbox) != 0 && !note_unpublished(tier, true))
        fleet_publish(tier->fleet, &(struct fleet_event){EVENT_INVALIDATE, *tag_of_all(tier)});
    return tier;
}
