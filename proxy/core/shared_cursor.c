#include "proxy/core/shared_cursor.h"

#include "base/memory.h"
#include "proxy/core/entry/shared_frame.h"
#include "proxy/core/shared_tier.h"
#include "proxy/fleet/shared_answer.h"
#include "proxy/loop/timer.h"

enum { IMPORT_WAIT_MS = 2000 }; /* another process may hold the store's lock for any time */

/* It lives until the shared store, and then the local one, have called back. */
struct cursor_import {
    struct cache *cache;
    const struct registry *registry;
    struct call *call; /* NULL once that waits no longer */
    cursor_retry_fn *retry;
    uint64_t answer_id;
    struct blob *frame;
    struct timer *timer;
};

static void resume(void *context)
{
    struct cursor_import *import = context;
    struct call *call = import->call;
    if (call == NULL)
        return;
    import->call = NULL;
    call->state = CALL_RUNNING;
    import->retry(import->cache, import->registry, call);
    call_notify(call);
}

static void on_stored(void *context, bool is_stored)
{
    (void)is_stored; /* if not, the call finds nothing, and says that the answer is gone */
    struct cursor_import *import = context;
    resume(import);
    timer_free(import->timer);
    blob_unref(import->frame);
    free(import);
}

static bool is_sound(const struct frame *frame, uint64_t answer_id)
{
    struct cached_response response = {0};
    bool is_read = frame->entry.id == answer_id && memory_has_room(2 * frame->bytes.n) &&
                   shared_frame_read(&response, frame);
    cached_response_free(&response);
    return is_read;
}

static void on_found(void *context, const struct redisReply *reply)
{
    struct cursor_import *import = context;
    struct frame frame, own = {0};
    if (!shared_answer_read(import->cache->shared->fleet, &frame, reply) ||
        !is_sound(&frame, import->answer_id)) {
        on_stored(import, false);
        return;
    }
    /* Another call may have stored it by its key meanwhile, and this write would replace that. */
    struct store *store = import->cache->store;
    store_read_begin(store);
    bool is_here = store_find_id(store, import->answer_id, &(struct entry){0});
    store_read_end(store);
    if (is_here) {
        on_stored(import, true);
        return;
    }
    import->frame = blob_copy(frame.bytes);
    frame_read(&own, import->frame->bytes);
    own.entry.stored = frame.entry.stored;
    store_put(store, NULL, &own.entry, on_stored, import);
}

bool shared_cursor_fetch(struct cache *cache, const struct registry *registry, struct call *call,
                         uint64_t answer_id, cursor_retry_fn *retry)
{
    if (cache->shared == NULL || call->has_imported || !fleet_is_usable(cache->shared->fleet))
        return false;
    struct cursor_import *import = xmalloc(sizeof *import);
    *import = (struct cursor_import){cache, registry,  call,
                                     retry, answer_id, .timer = timer_new(resume, import)};
    timer_start(import->timer, IMPORT_WAIT_MS);
    call->state = CALL_IMPORTING;
    call->import = import;
    call->has_imported = true;
    return shared_answer_find(cache->shared->fleet, answer_id, on_found, import);
}

void shared_cursor_cancel(struct call *call)
{
    call->import->call = NULL;
}
