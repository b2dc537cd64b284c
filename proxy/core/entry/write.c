#include "proxy/core/entry/write.h"

#include "cache/frame.h"
#include "proxy/core/entry/lookup.h"

/* The last two leave the write to be made, since the store logs and counts its own refusals. */
const struct not_stored_reason not_stored_reasons[] = {
    [NOT_STORED_NONE] = {NULL, STORE_BY_KEY},
    [NOT_STORED_FAILURE] = {"failure", STORE_FOR_CURSORS},
    [NOT_STORED_NO_CACHE] = {"no-cache", STORE_FOR_CURSORS},
    [NOT_STORED_SUSPECT] = {"suspect", STORE_FOR_CURSORS},
    [NOT_STORED_MAY_BE_FAILURE] = {"may-be-failure", STORE_FOR_CURSORS},
    [NOT_STORED_PRIVATE] = {"private", STORE_FOR_CURSORS},
    [NOT_STORED_PRIVATE_MAYBE] = {"private", STORE_FOR_CURSORS},
    [NOT_STORED_TOOL_ERROR] = {"failure", STORE_SHAREABLE},
    [NOT_STORED_NO_TTL] = {"no-ttl", STORE_SHAREABLE},
    [NOT_STORED_INVALIDATED] = {"invalidated", STORE_SHAREABLE},
    [NOT_STORED_PURGED] = {"purged", STORE_SHAREABLE},
    [NOT_STORED_SUPERSEDED] = {"superseded", STORE_SHAREABLE},
    [NOT_STORED_TOO_LARGE] = {"too-large", STORE_BY_KEY},
    [NOT_STORED_STORE_UNUSABLE] = {"store-unusable", STORE_BY_KEY},
};

enum { FALLBACK_RENEW_MS = 24 * 60 * 60 * 1000, SHARED_GRACE_MS = 10 * 60 * 1000 };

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
    if (write->is_final)
        entry.generations.watches = policy->final_generation;
    struct frame imported;
    if (write->imported != NULL && frame_read(&imported, write->imported->bytes))
        memcpy(entry.parts, imported.entry.parts, sizeof entry.parts);
    else
        cached_response_to_entry(response, &entry);
    return entry;
}

static struct entry stored_entry(const struct cache_write *write, const struct policy *policy,
                                 const struct cached_response *response)
{
    bool by_key = write->storage == STORE_BY_KEY;
    return entry_of(write, policy, response,
                    by_key ? policy_lifetimes(policy, response) : (struct lifetimes){0});
}

/* Whether a caller gets cursors into it without asking for a budget or a query. */
static bool has_cursors(const struct policy *policy, const struct cached_response *response)
{
    uint64_t budget = policy_least_budget(policy);
    return response->truncated || policy->rule.query != NULL ||
           (budget > 0 && response->tokens > budget) ||
           (budget > 0 && cached_response_is_passed(response) && response->view.max_tokens == 0);
}

/* Nothing of ours bounds the fleet's store, so it does not keep each replaced answer for a day. */
struct entry cache_write_shared_entry(const struct cache_write *write, const struct policy *policy,
                                      const struct cached_response *response)
{
    struct entry entry = stored_entry(write, policy, response);
    if (write->storage == STORE_BY_KEY && !has_cursors(policy, response))
        entry.keep_ms = entry.serve_ms + SHARED_GRACE_MS;
    return entry;
}

void entry_note_tags(struct buf *note, struct store *store, const struct policy *policy,
                     bool is_final)
{
    if (rule_invalidates(&policy->rule) && policy->rule.ttl_ms == 0)
        return; /* what a write answered stays true, and nobody should be told to repeat it */
    struct buf tags = {0};
    policy_list_tags(policy, &tags);
    size_t spared = is_final ? policy->rule.invalidate_on.count : 0; /* they come last */
    store_note_tags(store, note, (const struct key *)tags.p, tags.n / sizeof(struct key) - spared);
    buf_free(&tags);
}

static void note_tags(struct cache_write *write, struct store *store, const struct policy *policy)
{
    struct buf note = {0};
    entry_note_tags(&note, store, policy, write->is_final);
    write->tags_size = note.n <= sizeof write->tags ? note.n : 0;
    if (write->tags_size > 0)
        memcpy(write->tags, note.p, write->tags_size);
    buf_free(&note);
}

static enum not_stored check_key(struct cache_write *write, struct store *store,
                                 const struct policy *policy,
                                 const struct cached_response *response, struct generations now)
{
    struct found old;
    bool is_error = response->answer.code != 0;
    if (policy_lifetimes(policy, response).ttl_ms == 0)
        return is_error ? NOT_STORED_TOOL_ERROR : NOT_STORED_NO_TTL;
    if (memcmp(&now, &write->generations, sizeof now) != 0)
        return NOT_STORED_INVALIDATED;
    if (store_was_purged(store, write->next_purge, &write->key, span_of(policy->name)))
        return NOT_STORED_PURGED;
    if (lookup_key(&old, store, policy, &write->key, now) && is_better(&old, write, response))
        return is_error ? NOT_STORED_TOOL_ERROR : NOT_STORED_SUPERSEDED;
    if (policy->method == NULL)
        note_tags(write, store, policy);

    /* Callers are answered before the write, so this tells what the store is going to refuse. */
    struct store_usage usage = store_usage(store);
    struct frame frame = {.entry = stored_entry(write, policy, response)};
    if (!usage.usable)
        return NOT_STORED_STORE_UNUSABLE;
    return frame_size(&frame) > usage.max_size / 2 ? NOT_STORED_TOO_LARGE : NOT_STORED_NONE;
}

enum not_stored cache_write_check(struct cache_write *write, struct store *store,
                                  const struct policy *policy,
                                  const struct cached_response *response)
{
    enum not_stored reason = NOT_STORED_NONE;
    write->as_fallback &= write->storage >= STORE_SHAREABLE;
    if (write->storage != STORE_BY_KEY && !write->as_fallback)
        return reason;
    struct found old;
    store_read_begin(store);
    struct generations now = policy_generations(policy, store);
    if (write->storage == STORE_BY_KEY)
        reason = check_key(write, store, policy, response, now);
    if (write->as_fallback && lookup_key(&old, store, policy, &write->fallback_key, now))
        write->as_fallback = old.freshness.age_ms >= FALLBACK_RENEW_MS ||
                             !span_equal(old.entry.parts[0], response->parts[0]);
    store_read_end(store);
    return reason;
}

static void release_owner(void *owner, bool is_stored)
{
    (void)is_stored;
    blob_unref(owner);
}

void cache_write_start(struct cache_write *write, struct store *store, const struct policy *policy,
                       const struct cached_response *response,
                       void (*done)(void *context, bool stored), void *context)
{
    bool by_key = write->storage == STORE_BY_KEY;
    struct entry entry;
    if (write->as_fallback) {
        entry = entry_of(write, policy, response, (struct lifetimes){METHOD_TTL_MAX_MS});
        if (!by_key) {
            store_put(store, &write->fallback_key, &entry, done, context);
            return;
        }
        entry.id = entry_id_new();
        store_put(store, &write->fallback_key, &entry, release_owner, blob_ref(response->owner));
    }
    if (!by_key && policy->method == NULL) /* so that its cursors can tell of an invalidation */
        note_tags(write, store, policy);
    entry = stored_entry(write, policy, response);
    store_put(store, by_key ? &write->key : NULL, &entry, done, context);
}
