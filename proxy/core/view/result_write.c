#include "proxy/core/view/result_write.h"

#include "proxy/fleet/shared_answer.h"
#include "proxy/loop/timer.h"

enum { RESULT_WAIT_MS = 2000 };

struct result_write {
    struct blob *owner; /* a reference to the entry's parts */
    char *endpoint;
    struct entry entry;
    struct fleet *fleet;
    unsigned writes_left; /* to the local store and the shared one */
    bool is_stored;       /* in the local one */
    struct timer *timer;
    void (*done)(void *context, bool is_stored); /* NULL once it has run */
    void *context;
};

/* The entry's spans are no longer valid when this returns. */
static bool find(struct store *store, uint64_t id, struct entry *entry)
{
    store_read_begin(store);
    bool is_found = store_find_id(store, id, entry);
    store_read_end(store);
    return is_found;
}

bool result_is_stored(struct store *store, const struct cached_response *result)
{
    struct entry entry;
    return find(store, result->id, &entry);
}

static void notify(struct result_write *p, bool is_stored)
{
    void (*done)(void *context, bool is_stored) = p->done;
    p->done = NULL;
    if (done != NULL)
        done(p->context, is_stored);
}

static void on_timeout(void *context)
{
    notify(context, ((struct result_write *)context)->is_stored);
}

static void on_written(void *context)
{
    struct result_write *p = context;
    if (--p->writes_left > 0)
        return;
    notify(p, p->is_stored);
    timer_free(p->timer);
    blob_unref(p->owner);
    free(p->endpoint);
    free(p);
}

static void on_stored(void *context, bool is_stored)
{
    ((struct result_write *)context)->is_stored = is_stored;
    on_written(context);
}

static void on_origin(void *context, const struct redisReply *reply)
{
    struct result_write *p = context;
    struct ticket ticket = {p->fleet->position};
    ticket.position.seq = (uint64_t)reply_number(reply);
    if (reply_number(reply) < 0 ||
        !shared_answer_put(p->fleet, &ticket, NULL, &p->entry, on_written, p))
        on_written(p);
}

struct result_write *result_write_start(const struct response_cache *cache,
                                        const struct cached_response *result, uint64_t source_id,
                                        struct span endpoint,
                                        void (*done)(void *context, bool is_stored), void *context)
{
    struct entry source;
    if (!find(cache->store, source_id, &source))
        return NULL;
    struct result_write *p = xmalloc(sizeof *p);
    *p = (struct result_write){blob_ref(result->owner),
                               span_dup(endpoint),
                               .fleet = cache->fleet,
                               .timer = timer_new(on_timeout, p),
                               done,
                               context};
    p->entry = (struct entry){.id = result->id,
                              .stored = source.stored,
                              .serve_ms = source.serve_ms,
                              .keep_ms = source.keep_ms,
                              .endpoint = span_of(p->endpoint),
                              .source_id = source_id};
    cached_response_to_entry(result, &p->entry);
    timer_start(p->timer, RESULT_WAIT_MS);
    p->writes_left =
        1 + (p->fleet != NULL && shared_answer_origin(p->fleet, source_id, on_origin, p));
    store_put(cache->store, NULL, &p->entry, on_stored, p);
    return p;
}

void result_write_detach(struct result_write *write)
{
    write->done = NULL;
}
