#include "proxy/core/passthrough.h"

#include <sodium.h>

#include "proxy/core/core.h"
#include "proxy/loop/timer.h"

enum {
    STAND_IN_AFTER_MS = 5000, /* how long the upstream may take where the last result could do */
    STORE_PATIENCE_MS = 250,
};

#define DAY_MS (UINT64_C(24) * 60 * 60 * 1000)
#define KEEP_MAX_MS (30 * DAY_MS)

static const struct cacheable {
    const char *method;
    const char *ended_by; /* a notification, whose name also names the mark */
    bool stands_in;       /* the last result is served while the upstream is down */
} cacheables[] = {
    {"server/discover", "", true},
    {"tools/list", "notifications/tools/list_changed", true},
    {"prompts/list", "notifications/prompts/list_changed", false},
    {"resources/list", "notifications/resources/list_changed", false},
    {"resources/templates/list", "notifications/resources/list_changed", false},
    {"resources/read", "notifications/resources/updated", false},
};

/* A result on its way into the store. */
struct storing {
    struct upstream_reply reply;
    struct passthrough
        *passthrough; /* to be answered then, so that its next request is a hit; or NULL */
};

static const struct cacheable *cacheable_of(struct span method)
{
    for (size_t i = 0; i < COUNT(cacheables); i++)
        if (span_is(method, cacheables[i].method))
            return &cacheables[i];
    return NULL;
}

bool passthrough_has_cache_hints(struct span method)
{
    return cacheable_of(method) != NULL;
}

struct span passthrough_next_cursor(struct span result)
{
    struct span cursor = js_get(result, "nextCursor");
    return js_type(cursor) == JS_STRING && cursor.n > 2 ? cursor : SPAN_NONE;
}

/* Keys */

static struct key mark_of(const struct core *core, const struct cacheable *cacheable)
{
    return KEY_OF(SPAN("list mark"), config_identity(core->settings->config),
                  span_of(cacheable->ended_by));
}

void passthrough_note_change(struct core *core, struct span notification)
{
    bool is_any = notification.n == 0;
    for (size_t i = 0; i < COUNT(cacheables); i++) {
        /* A resource that has left the list can no longer be read either. */
        bool is_gone = js_is(notification, "notifications/resources/list_changed") &&
                       strcmp(cacheables[i].method, "resources/read") == 0;
        if (is_any || is_gone || js_is(notification, cacheables[i].ended_by)) {
            struct key mark = mark_of(core, &cacheables[i]);
            store_invalidate(core->store, &mark, NULL, NULL);
        }
    }
}

/* Servers list by the client's era and capabilities; a stand-in is better than nothing for any. */
static struct key key_for(const struct passthrough *r, bool stand_in)
{
    struct buf variant = {0};
    if (!stand_in) {
        buf_printf(&variant, "%d", (int)r->caller.era);
        js_parse(r->caller.capabilities.n > 0 ? r->caller.capabilities : SPAN("{}"), JS_STRICT,
                 &variant);
    }
    buf_add_char(&variant, '{');
    js_add_members(&variant, r->params, (const char *[]){"_meta", NULL});
    struct key key = KEY_OF(SPAN("relay"), config_identity(r->core->settings->config),
                            r->caller.headers, r->method, buf_span(&variant));
    buf_free(&variant);
    return key;
}

/* Ending */

void passthrough_abandon(struct passthrough *r)
{
    if (r->call != NULL)
        upstream_cancel(r->call);
    if (r->storing != NULL)
        r->storing->passthrough = NULL;
    timer_free(r->timer);
}

static void finish(struct passthrough *r, const struct upstream_reply *reply)
{
    passthrough_abandon(r);
    r->done(r, reply);
}

/* The store. Use this between store_read_begin() and store_read_end(). */
static bool find(const struct passthrough *r, bool stand_in, struct span *result, uint64_t *age_ms)
{
    struct store *store = r->core->store;
    struct key key = key_for(r, stand_in);
    struct entry entry;
    if (!store_find(store, &key, &entry) || !entry_part(store, &entry, 0, result))
        return false;
    *age_ms = moment_age_ms(entry.stored, moment_now());
    return stand_in || (*age_ms < entry.ttl_ms && entry.generations.writes == r->stamp);
}

static bool serve_stored(struct passthrough *r, bool stand_in)
{
    if (r->cacheable == NULL || (stand_in && !r->cacheable->stands_in))
        return false;
    struct store *store = r->core->store;
    struct upstream_reply reply = {.kind = REPLY_RESULT};
    store_read_begin(store);
    bool is_found = find(r, stand_in, &reply.text, &r->age_ms);
    if (is_found) {
        int64_t ttl_ms = 0;
        js_to_int(js_get(reply.text, "ttlMs"), &ttl_ms);
        r->from_cache = true;
        r->ttl_ms = stand_in ? -1 : ttl_ms - (int64_t)r->age_ms;
        finish(r, &reply);
    }
    store_read_end(store);
    return is_found;
}

static void on_stored(void *context, bool is_stored)
{
    (void)is_stored;
    struct storing *storing = context;
    if (storing->passthrough != NULL)
        finish(storing->passthrough, &storing->reply);
    blob_unref(storing->reply.owner);
    free(storing);
}

static struct storing *put(const struct passthrough *r, bool stand_in,
                           const struct upstream_reply *reply, uint64_t ttl_ms)
{
    struct key key = key_for(r, stand_in);
    struct entry entry = {.stored = moment_now(),
                          .generations.writes = r->stamp,
                          .ttl_ms = ttl_ms,
                          .serve_ms = ttl_ms,
                          .keep_ms = ttl_ms,
                          .parts = {reply->text}};
    randombytes_buf(&entry.id, sizeof entry.id);
    entry.id |= 1;
    struct storing *storing = xcalloc(1, sizeof *storing);
    storing->reply = *reply;
    blob_ref(reply->owner);
    store_put(r->core->store, &key, &entry, on_stored, storing);
    return storing;
}

/* Whether there is a stand-in; with `result`, one that is recent and says the same. */
static bool has_stand_in(const struct passthrough *r, struct span result)
{
    struct span stored;
    uint64_t age_ms;
    store_read_begin(r->core->store);
    bool has = r->cacheable != NULL && r->cacheable->stands_in && find(r, true, &stored, &age_ms) &&
               (result.n == 0 || (span_equal(stored, result) && age_ms < DAY_MS));
    store_read_end(r->core->store);
    return has;
}

/* Without forwarded headers we cannot tell callers apart, and so cannot keep anything private. */
static uint64_t ttl_of(const struct passthrough *r, struct span result)
{
    int64_t ttl_ms;
    bool is_shared = js_is(js_get(result, "cacheScope"), "public");
    if (!js_to_int(js_get(result, "ttlMs"), &ttl_ms) || ttl_ms < 0 ||
        (!is_shared && r->caller.headers.n == 0))
        return 0;
    return (uint64_t)ttl_ms < KEEP_MAX_MS ? (uint64_t)ttl_ms : KEEP_MAX_MS;
}

static void on_reply(void *context, const struct upstream_reply *reply)
{
    struct passthrough *r = context;
    r->call = NULL;
    if (reply->kind == REPLY_FAILURE && reply->status >= 500 && serve_stored(r, true))
        return;
    r->age_ms = 0;
    if (r->cacheable != NULL && reply->kind == REPLY_RESULT && !reply->asked &&
        rpc_is_complete(reply->text)) {
        uint64_t ttl_ms = ttl_of(r, reply->text);
        if (r->cacheable->stands_in && !has_stand_in(r, reply->text))
            r->storing = put(r, true, reply, KEEP_MAX_MS);
        if (ttl_ms > 0)
            r->storing = put(r, false, reply, ttl_ms);
    }
    if (r->storing == NULL) {
        finish(r, reply);
        return;
    }
    r->storing->passthrough = r;
    timer_start(r->timer, STORE_PATIENCE_MS);
}

static void on_timer(void *context)
{
    struct passthrough *r = context;
    if (r->storing != NULL)
        finish(r, &r->storing->reply);
    else if (!serve_stored(r, true))
        finish(r, &(struct upstream_reply){
                      .kind = REPLY_FAILURE,
                      .status = 504,
                      .text = SPAN("the upstream did not answer within the timeout")});
}

/* Asking */

static void on_notification(void *context, struct span method, struct span params)
{
    struct passthrough *r = context;
    if (r->listener != NULL)
        r->listener->on_notification(r->context, method, params);
}

static bool on_server_request(void *context, uint64_t ask, struct span method, struct span params)
{
    struct passthrough *r = context;
    return r->listener != NULL && r->listener->on_server_request(r->context, ask, method, params);
}

/* The timeout of [endpoint *] holds for all that is not a tool, but for what waits by design. */
static void start_timer(struct passthrough *r)
{
    r->timer = timer_new(on_timer, r);
    if (span_is(r->method, "subscriptions/listen") || span_is(r->method, "tasks/result"))
        return;
    struct rule rule;
    rule_resolve(&rule, r->core->settings->config, "", true);
    /* A list that is merely slow is awaited, or its stand-in would never be renewed. */
    bool is_hasty =
        rule.timeout_ms > STAND_IN_AFTER_MS && has_stand_in(r, SPAN_NONE) &&
        (span_is(r->method, "server/discover") || !upstream_status(r->core->upstream).usable);
    timer_start(r->timer, is_hasty ? STAND_IN_AFTER_MS : rule.timeout_ms);
    rule_free(&rule);
}

void passthrough_start(struct core *core, struct passthrough *r)
{
    static const struct upstream_listener listener = {on_notification, on_server_request};
    r->core = core;
    if (!core->settings->config->cache.off && js_get(r->params, "inputResponses").p == NULL &&
        js_get(r->params, "requestState").p == NULL)
        r->cacheable = cacheable_of(r->method);
    if (r->cacheable != NULL) {
        struct key mark = mark_of(core, r->cacheable);
        store_read_begin(core->store);
        r->stamp = store_generation(core->store, &mark, 1);
        store_read_end(core->store);
    }
    if (!r->refresh && serve_stored(r, false))
        return;
    start_timer(r);
    /* A client must be able to connect and list while slow tools fill max_concurrent. */
    struct upstream_request request = {
        .caller = &r->caller,
        .method = r->method,
        .params = r->params,
        .urgent = span_is(r->method, "server/discover") || span_is(r->method, "tools/list"),
    };
    r->call = upstream_call(core->upstream, &request, &listener, on_reply, r);
}
