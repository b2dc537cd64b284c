#include "proxy/core/cache_write.h"

#include "cache/frame.h"
#include "proxy/core/lookup.h"

enum { FALLBACK_RENEW_MS = 24 * 60 * 60 * 1000 };

/* A failure never replaces an answer that can still be served, nor a late answer a newer one. */
static bool is_better(const struct found *old, const struct cache_write *write,
                      const struct cached_response *response)
{
    bool is_usable = old->freshness.state != EXPIRED || old->freshness.if_error;
    if (response->answer.code != 0 && old->head.answer.code == 0)
        return is_usable;
    uint64_t asked_ms_ago = moment_age_ms(write->asked, moment_now());
    return is_usable && old->freshness.age_ms + old->head.execution_time_ms + 1 < asked_ms_ago;
}

static struct entry entry_of(const struct cache_write *write, const struct policy *policy,
                             const struct cached_response *response, struct lifetimes lives)
{
    uint64_t serve_ms = lives.ttl_ms + (lives.stale_while_revalidate_ms > lives.stale_if_error_ms
                                            ? lives.stale_while_revalidate_ms
                                            : lives.stale_if_error_ms);
    struct entry entry = {
        .id = response->id,
        .stored = write->answered,
        .generations = write->generations,
        .ttl_ms = lives.ttl_ms,
        .serve_ms = serve_ms,
        .keep_ms = serve_ms + (policy->method == NULL ? CURSOR_GRACE_MS : 0),
        .endpoint = span_of(policy->name),
        .tags = {write->tags, write->tags_size},
        .next_purge = write->next_purge,
    };
    struct frame imported;
    if (write->imported != NULL && frame_read(&imported, write->imported->bytes))
        memcpy(entry.parts, imported.entry.parts, sizeof entry.parts);
    else
        cached_response_to_entry(response, &entry);
    return entry;
}

/* Why the response must not be stored under its key, or NULL. */
static const char *find_refusal(const struct cache_write *write, struct store *store,
                                const struct policy *policy, const struct cached_response *response,
                                struct generations now)
{
    struct found old;
    if (policy_lifetimes(policy, response).ttl_ms == 0)
        return response->answer.code != 0 ? "failure" : "no-ttl";
    if (response->no_store)
        return "may-be-failure";
    if (memcmp(&now, &write->generations, sizeof now) != 0)
        return "invalidated";
    if (store_was_purged(store, write->next_purge, &write->key, span_of(policy->name)))
        return "purged";
    if (lookup_key(&old, store, policy, &write->key, now) && is_better(&old, write, response))
        return response->answer.code != 0 ? "failure" : "superseded";
    return NULL;
}

/* Callers are answered before the write, so this tells what the store is going to refuse. The write
 * is still made, since the store logs and counts its own refusals. */
static const char *predict_failure(const struct cache_write *write, struct store *store,
                                   const struct policy *policy,
                                   const struct cached_response *response)
{
    struct store_usage usage = store_usage(store);
    struct frame frame = {
        .entry = entry_of(write, policy, response, policy_lifetimes(policy, response))};
    if (!usage.usable)
        return "store-unusable";
    return frame_size(&frame) > usage.max_size / 2 ? "too-large" : NULL;
}

static void note_tags(struct cache_write *write, struct store *store, const struct policy *policy)
{
    struct buf note = {0};
    policy_note_tags(policy, store, &note);
    write->tags_size = note.n <= sizeof write->tags ? note.n : 0;
    memcpy(write->tags, note.p, write->tags_size);
    buf_free(&note);
}

void cache_write_decide(struct cache_write *write, struct store *store, const struct policy *policy,
                        const struct cached_response *response)
{
    if (!write->by_key && !write->as_fallback)
        return;
    struct found old;
    store_read_begin(store);
    struct generations now = policy_generations(policy, store);
    if (write->by_key) {
        write->not_stored = find_refusal(write, store, policy, response, now);
        write->by_key = write->not_stored == NULL;
    }
    if (write->by_key && policy->method == NULL)
        note_tags(write, store, policy);
    if (write->by_key)
        write->not_stored = predict_failure(write, store, policy, response);
    if (write->as_fallback && lookup_key(&old, store, policy, &write->fallback_key, now))
        write->as_fallback = old.freshness.age_ms >= FALLBACK_RENEW_MS ||
                             !span_equal(old.head.parts[0], response->parts[0]);
    store_read_end(store);
}

static void release_owner(void *owner, bool is_stored)
{
    (void)is_stored;
    blob_unref(owner);
}

void cache_write_start(const struct cache_write *write, struct store *store,
                       const struct policy *policy, const struct cached_response *response,
                       void (*done)(void *context, bool stored), void *context)
{
    struct entry entry;
    if (write->as_fallback) {
        entry = entry_of(write, policy, response, (struct lifetimes){METHOD_TTL_MAX_MS});
        if (!write->by_key) {
            store_put(store, &write->fallback_key, &entry, done, context);
            return;
        }
        entry.id = entry_id_new();
        store_put(store, &write->fallback_key, &entry, release_owner, blob_ref(response->owner));
    }
    entry = entry_of(write, policy, response,
                     write->by_key ? policy_lifetimes(policy, response) : (struct lifetimes){0});
    store_put(store, write->by_key ? &write->key : NULL, &entry, done, context);
}

bool cache_write_share(const struct cache_write *write, const struct policy *policy,
                       const struct cached_response *response, void (*done)(void *context),
                       void *context)
{
    if (write->fleet == NULL || write->imported != NULL)
        return false;
    struct entry entry =
        entry_of(write, policy, response,
                 write->by_key ? policy_lifetimes(policy, response) : (struct lifetimes){0});
    if (write->by_key && write->lease != NULL &&
        lease_put(write->lease, &write->key, &entry, done, context))
        return true;
    return shared_answer_put(write->fleet, &(struct ticket){write->position}, NULL, &entry, done,
                             context);
}

void cache_write_withhold(struct cache_write *write)
{
    write->fleet = NULL;
    if (write->lease != NULL)
        lease_release(write->lease);
}
