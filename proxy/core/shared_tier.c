#include "proxy/core/shared_tier.h"

#include "cache/scan.h"

/* The store remembers two things across a restart: how far it has followed the log, in an internal
 * entry, and whether the others have missed an event of ours, as what a tag last observed. */
#define POSITION_KEY KEY_OF(SPAN("fleet position"))
#define OUTBOX_TAG KEY_OF(SPAN("fleet outbox"))

struct observation {
    struct key tag, seen;
};

struct purge {
    struct shared_tier *tier;
    struct scan scan;
};

/* All entries of the upstream have this tag. */
static const struct key *tag_of_all(const struct shared_tier *tier)
{
    return &tier->registry->method_policies[0]->upstream_tag;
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

static struct observation *find_observation(const struct shared_tier *tier, const struct key *tag)
{
    struct observation *all = (struct observation *)tier->observations.p;
    for (size_t i = 0; i < tier->observations.n / sizeof *all; i++)
        if (memcmp(&all[i].tag, tag, sizeof *tag) == 0)
            return &all[i];
    return NULL;
}

/* Only a proxy's own change is published, and never the difference from what another saw, so
 * proxies that are a block apart do not keep invalidating each other. */
void shared_tier_observe(struct shared_tier *tier, const struct key *tag, const struct key *seen,
                         bool is_change)
{
    struct observation *known = find_observation(tier, tag), added = {*tag, *seen};
    if (known != NULL)
        known->seen = *seen;
    else
        buf_add_bytes(&tier->observations, &added, sizeof added);
    if (is_change)
        shared_tier_publish(tier, &(struct fleet_event){EVENT_WATCH, *tag, *seen});
}

struct key shared_tier_key(const struct shared_tier *tier, const struct policy *policy,
                           const struct key *key)
{
    struct key shared = *key;
    for (size_t i = 0; i < policy->rule.invalidate_on.count; i++) {
        const struct observation *known = find_observation(tier, &policy->watch_tags[i]);
        shared = KEY_OF(key_span(&shared), known != NULL ? key_span(&known->seen) : SPAN_NONE);
    }
    return shared;
}

/* The others' events */

static void on_purged(void *context, bool is_finished)
{
    struct purge *purge = context;
    struct shared_tier *tier = purge->tier;
    /* A purge that a stop cut short is applied again, since the position is not saved past it. */
    if (!is_finished && tier->fleet->state != FLEET_STOPPED)
        store_invalidate(tier->store, tag_of_all(tier), NULL, NULL);
    tier->purges--;
    fleet_release(tier->fleet);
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
    tier->purges++;
    fleet_hold(tier->fleet);
    store_scan(tier->store, &purge->scan, on_purged, purge);
}

static void on_event(void *context, const struct fleet_event *event)
{
    struct shared_tier *tier = context;
    if (event != NULL && event->kind == EVENT_PURGE)
        start_purge(tier, event->selection);
    else
        store_invalidate(tier->store, event != NULL ? &event->tag : tag_of_all(tier), NULL, NULL);
    if (event != NULL && event->kind == EVENT_WATCH)
        tier->on_watch(tier->context, &event->tag);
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
    if (!tier->has_started && tier->fleet->state != FLEET_STARTING) {
        tier->has_started = true;
        tier->on_started(tier->context);
    }
}

struct shared_tier *shared_tier_new(struct store *store, const struct registry *registry,
                                    const struct cache_config *config)
{
    struct shared_tier *tier = xmalloc(sizeof *tier);
    *tier =
        (struct shared_tier){.store = store, .registry = registry, .saving = load_position(store)};
    struct key secret, outbox = OUTBOX_TAG;
    memcpy(&secret, store_secret(store), sizeof secret);
    tier->fleet = fleet_new(config->shared_url, config->name_space, &secret, tier->saving,
                            &(struct fleet_hooks){on_event, on_secret, on_change, tier});
    /* The last run ended with events that it had not published, and which are not known now. */
    if (store_generation_gain(store, &outbox) != 0 && !note_unpublished(tier, true))
        fleet_publish(tier->fleet, &(struct fleet_event){EVENT_INVALIDATE, *tag_of_all(tier)});
    return tier;
}

void shared_tier_stop(struct shared_tier *tier)
{
    if (tier != NULL)
        fleet_stop(tier->fleet);
}

void shared_tier_free(struct shared_tier *tier)
{
    if (tier == NULL)
        return;
    fleet_free(tier->fleet);
    buf_free(&tier->observations);
    free(tier);
}
