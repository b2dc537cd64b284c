#include "proxy/core/view/view_job.h"

#include <sys/param.h>

#include "proxy/core/entry/entry_build.h"
#include "proxy/core/entry/passthrough.h"
#include "proxy/core/entry/selector.h"
#include "proxy/core/hooks.h"
#include "proxy/core/wait.h"
#include "proxy/loop/work.h"

/* About the most that a response takes for each token of its budget. It holds the text twice. */
enum { BYTES_PER_TOKEN = 16 };

/* A short query over a small answer can still take long. So every query counts as this much work,
 * which keeps it off the loop and leaves a thread of the pool to smaller jobs. */
enum { QUERY_COST_MIN = 256 << 10 };

/* It holds all that the pool reads, since every call that waits for it may end first. */
struct view_job {
    struct response_job job;
    struct policy *policy; /* a reference, for the vocabularies */
    struct view_request how;
    struct buf strings; /* what the spans of `how` point into */
    struct key cursor_key;
    struct cached_response source; /* without an owner until it has been read */
    struct response_waiter source_waiter;
    struct response_cache *cache;
    struct wait write; /* while a result that was cut is being stored */
};

/* Storing the result of a query that was cut, so that its cursors have something to read */

enum { RESULT_WAIT_MS = 2000 };

struct result_write {
    struct blob *owner; /* a reference to the entry's parts */
    char *endpoint;
    struct buf tags; /* those of its source, with which it is invalidated */
    struct entry entry;
};

/* `tags` may be NULL. The entry's own spans are no longer valid when this returns. */
static bool find(struct store *store, uint64_t id, struct entry *entry, struct buf *tags)
{
    store_read_begin(store);
    bool is_found = store_find_id(store, id, entry);
    if (is_found && tags != NULL)
        buf_add(tags, entry->tags);
    store_read_end(store);
    return is_found;
}

static void free_write(void *context)
{
    struct result_write *write = context;
    blob_unref(write->owner);
    free(write->endpoint);
    buf_free(&write->tags);
    free(write);
}

/* The entry has no key, and lasts as long as the answer `source_id` that it was selected from.
 * False if that is gone. Otherwise `wait`, which may be NULL, ends within a bound even if another
 * process holds the store's lock. */
static bool result_write_start(const struct response_cache *cache,
                               const struct cached_response *result, uint64_t source_id,
                               struct span endpoint, struct wait *wait)
{
    struct entry source;
    struct buf tags = {0};
    if (!find(cache->store, source_id, &source, &tags))
        return false;
    struct result_write *write = xmalloc(sizeof *write);
    *write = (struct result_write){blob_ref(result->owner), span_dup(endpoint), tags};
    write->entry = (struct entry){.id = result->id,
                                  .stored = source.stored,
                                  .serve_ms = source.serve_ms,
                                  .keep_ms = source.keep_ms,
                                  .endpoint = span_of(write->endpoint),
                                  .tags = buf_span(&tags),
                                  .source_id = source_id};
    cached_response_to_entry(result, &write->entry);
    struct barrier *barrier = barrier_new(wait, RESULT_WAIT_MS, free_write, write);
    for (EACH_FEATURE(feature, cache->hooks, store_result))
        feature->store_result(feature, &write->entry, barrier);
    store_put(cache->store, NULL, &write->entry, barrier_on_stored, barrier);
    return true;
}

/* Sharing and making views */

/* Everything that a rendered view depends on must be in here. */
static void write_key(struct buf *key, uint64_t id, const struct view_request *how)
{
    const struct view_bytes view = view_options_bytes(&how->view);
    const uint64_t numbers[] = {
        id,
        how->cursor_key != NULL,
        how->endpoint.n,
        how->position.n,
        how->rules != NULL ? how->rules->keep + 1U : 0,
        how->is_passthrough,
        how->selector.kind,
        how->selector.context,
        how->selector.seek.has_offset,
        how->selector.seek.offset,
        how->selector.seek.line,
        how->selector.seek.lines,
    };
    buf_room(key, 256);
    buf_add_bytes(key, &view, sizeof view);
    buf_add_bytes(key, numbers, sizeof numbers);
    buf_add(key, how->cursor_key != NULL ? key_span(how->cursor_key) : SPAN_NONE);
    buf_add(key, how->endpoint);
    buf_add(key, how->position);
    buf_add(key, how->selector.text);
}

/* Whether the view has cursors into the result of a query, which the store does not hold. */
static bool lacks_result(struct store *store, const struct cached_response *view,
                         const struct view_request *how)
{
    return selector_makes_result(&how->selector) && view->truncated && how->cursor_key != NULL &&
           !find(store, view->id, &(struct entry){0}, NULL);
}

const struct cached_response *view_job_share(struct response_cache *cache,
                                             const struct cached_response *answer,
                                             const struct view_request *how,
                                             struct response_waiter *waiter)
{
    struct buf key = {0};
    write_key(&key, answer->id, how);
    const struct cached_response *view = response_cache_find(cache, buf_span(&key));
    if (view == NULL)
        response_cache_join(cache, buf_span(&key), waiter);
    else if (lacks_result(cache->store, view, how)) /* it has been evicted since */
        result_write_start(cache, view, answer->id, how->endpoint, NULL);
    buf_free(&key);
    return view;
}

static void render(struct response_job *base, struct cached_response *out)
{
    struct view_job *job = CONTAINER_OF(base, struct view_job, job);
    if (job->source.owner == NULL ||
        (job->how.rules != NULL && entry_is_outdated(&job->source, job->policy)))
        return;
    if (job->how.is_passthrough)
        passthrough_render(out, &job->source, &job->how, job->policy);
    else
        selector_render(out, &job->source, &job->how);
}

static void on_result_stored(struct wait *wait)
{
    struct view_job *job = CONTAINER_OF(wait, struct view_job, write);
    if (wait->result == WAIT_DONE) {
        response_cache_publish(&job->job);
        return;
    }
    job->how.cursor_key = NULL;
    job->job.is_kept = false;
    response_cache_run(&job->job);
}

/* A cursor is only given for what has been stored. */
static bool store_result(struct response_job *base, const struct cached_response *view)
{
    struct view_job *job = CONTAINER_OF(base, struct view_job, job);
    if (!lacks_result(job->cache->store, view, &job->how))
        return false;
    job->write = (struct wait){on_result_stored};
    if (!result_write_start(job->cache, view, job->source.id, job->how.endpoint, &job->write))
        on_result_stored(&job->write);
    return true;
}

static void free_job(struct response_job *base)
{
    struct view_job *job = CONTAINER_OF(base, struct view_job, job);
    if (job->source_waiter.item != NULL)
        response_cache_leave(&job->source_waiter);
    wait_cancel(&job->write);
    cached_response_free(&job->source);
    policy_unref(job->policy);
    buf_free(&job->strings);
    free(job);
}

static void set_source(struct view_job *job, const struct cached_response *source)
{
    job->source = *source;
    blob_ref(source->owner);
}

static void on_source_read(struct response_waiter *waiter, const struct cached_response *source)
{
    struct view_job *job = CONTAINER_OF(waiter, struct view_job, source_waiter);
    if (source != NULL)
        set_source(job, source);
    response_cache_run(&job->job);
}

static void copy_request(struct view_job *job, const struct view_request *how)
{
    struct span *spans[] = {&job->how.endpoint, &job->how.position, &job->how.selector.text, NULL};
    job->how = *how;
    buf_room(&job->strings, 1);
    for (size_t i = 0; spans[i] != NULL; i++)
        buf_add(&job->strings, *spans[i]);
    for (size_t i = 0, at = 0; spans[i] != NULL; at += spans[i++]->n)
        spans[i]->p = spans[i]->p != NULL ? job->strings.p + at : NULL;
    if (how->cursor_key != NULL) {
        job->cursor_key = *how->cursor_key;
        job->how.cursor_key = &job->cursor_key;
    }
}

static struct response_job plan(struct view_source source, const struct view_request *how)
{
    size_t cost =
        source.stored != NULL ? source.stored->size : cached_response_size(source.response);
    cost += how->view.raw || how->rules != NULL ? source.response->layout.original_size : 0;
    size_t size = cost;
    if (how->view.max_tokens > 0 && how->view.max_tokens < cost / BYTES_PER_TOKEN)
        size = how->view.max_tokens * BYTES_PER_TOKEN;
    /* A later page reads little more than it shows, unless it has to find an offset. */
    if (selector_makes_result(&how->selector))
        cost = MAX(cost, QUERY_COST_MIN);
    else if (how->position.n > 0 && how->selector.kind == SELECT_NOTHING &&
             !selector_is_whole(how->position) && work_is_large(cost))
        cost = MAX(size, work_cost_of_copy(cost));
    return (struct response_job){.cost = cost,
                                 .size = size,
                                 .is_kept = how->cursor_key != NULL,
                                 .make = render,
                                 .free = free_job,
                                 .hold = store_result};
}

void view_job_start(struct response_cache *cache, struct view_source source,
                    const struct view_request *how, struct policy *policy,
                    struct response_waiter *waiter)
{
    struct view_job *job = xmalloc(sizeof *job);
    *job = (struct view_job){plan(source, how), policy_ref(policy),
                             .source_waiter.done = on_source_read, .cache = cache};
    copy_request(job, how);
    if (source.stored == NULL) {
        set_source(job, source.response);
    } else if (!entry_copy_await(cache, source.stored, &job->source_waiter)) {
        free_job(&job->job);
        return;
    }
    struct buf key = {0};
    write_key(&key, source.response->id, how);
    bool is_added = response_cache_add(cache, buf_span(&key), &job->job, waiter);
    if (is_added && source.stored == NULL)
        response_cache_run(&job->job);
    buf_free(&key);
}
