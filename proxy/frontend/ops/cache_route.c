/* GET and DELETE /-/cache: `cache list`, `show` and `purge`, for a proxy in a container. */
#include <inttypes.h>

#include "cache/scan.h"
#include "proxy/frontend/common.h"
#include "proxy/frontend/ops/inventory.h"
#include "proxy/frontend/ops/ops.h"
#include "proxy/frontend/paths.h"
#include "proxy/frontend/rest/rest.h"

enum { REQUESTS_MAX = 4, LISTED_MAX = 100000, BYTES_PER_ITEM = 200 };

struct cache_request {
    struct core *core;
    struct exchange *x; /* NULL once the client has gone */
    struct buf glob, key;
    struct scan scan;
    struct inventory inventory;
    bool is_too_long;
    struct fleet *fleet; /* if a purge has been published to one */

    /* For one entry, by key */
    struct entry entry; /* its parts point into `parts` */
    struct buf parts;
    bool is_invalidated;
};

static size_t requests; /* under way */

static void free_cache_request(void *context)
{
    struct cache_request *r = context;
    requests--;
    buf_free(&r->glob);
    buf_free(&r->key);
    buf_free(&r->parts);
    inventory_free(&r->inventory);
    free(r);
}

static void refuse(struct cache_request *r, int status, const char *why)
{
    rest_refuse(r->core, r->x, status, why);
    free_cache_request(r);
}

/* Runs on the worker pool if the body is large. */
static void write_body(void *context, struct buf *out)
{
    struct cache_request *r = context;
    if (r->scan.purges) {
        buf_printf(out, "{\"purged\":%" PRIu64 "}", r->scan.purged);
    } else if (r->key.n > 0) {
        struct entry_details details = entry_details_of(&r->entry, r->is_invalidated);
        entry_details_write(out, inventory_first(&r->inventory), &details);
        entry_details_free(&details);
    } else {
        inventory_sort(&r->inventory);
        inventory_write(out, &r->inventory);
    }
}

static void send_body(struct cache_request *r)
{
    if (r->x == NULL)
        free_cache_request(r);
    else
        http_reply_later(r->x, TYPE_JSON, r->parts.n + r->inventory.count * BYTES_PER_ITEM,
                         write_body, free_cache_request, r);
}

static bool copy_entry(struct cache_request *r)
{
    struct store *store = r->core->cache.store;
    const struct inventory_item *item = inventory_first(&r->inventory);
    store_read_begin(store);
    bool is_whole =
        item != NULL && store_find(store, &item->key, &r->entry) && r->entry.id == item->id;
    r->is_invalidated = is_whole && store_is_invalidated(store, &r->entry);
    for (size_t i = 0; is_whole && i < ENTRY_PARTS; i++) {
        struct span part;
        is_whole = entry_part(store, &r->entry, i, &part);
        buf_add(&r->parts, part);
    }
    if (!store_read_end(store) || !is_whole)
        return false;
    for (size_t i = 0, at = 0; i < ENTRY_PARTS; at += r->entry.parts[i++].n)
        r->entry.parts[i].p = r->parts.p + at;
    return true;
}

static void on_confirmed(void *context, bool is_confirmed)
{
    (void)is_confirmed; /* a proxy that is late finds the purge in the log */
    send_body(context);
}

/* In a fleet the entry may be on other proxies only, so a key that is not here is no mistake. */
static void on_scanned(void *context, bool is_finished)
{
    struct cache_request *r = context;
    if (r->x == NULL)
        free_cache_request(r);
    else if (!is_finished)
        refuse(r, 503, "The store cannot be used; the proxy's log says why");
    else if (r->fleet != NULL && fleet_confirm(r->fleet, on_confirmed, r))
        return;
    else if (r->is_too_long)
        refuse(r, 400, "Over 100,000 entries match; choose fewer with ?endpoint=GLOB");
    else if (r->key.n > 0 && r->fleet == NULL &&
             !(r->scan.purges ? r->scan.purged > 0 : copy_entry(r)))
        refuse(r, 404, "No entry has this key");
    else
        send_body(r);
}

/* Runs on the store's thread. */
static void on_frame(void *context, const struct frame *frame)
{
    struct cache_request *r = context;
    if (!frame_is_listed(frame))
        return;
    r->is_too_long = r->inventory.count == LISTED_MAX;
    if (!r->is_too_long)
        inventory_add(&r->inventory, frame);
}

static void on_abort(void *context)
{
    ((struct cache_request *)context)->x = NULL;
}

/* Returns what is wrong with the query, or NULL. It is strict, because a DELETE whose parameter
 * was ignored would remove everything. */
static const char *read_query(struct cache_request *r, struct span query)
{
    while (query.n > 0) {
        struct span value = span_cut(&query, '&'), name = span_cut(&value, '=');
        struct buf *text = span_is(name, "key") ? &r->key : &r->glob;
        if ((!span_is(name, "key") && !span_is(name, "endpoint")) || r->key.n + r->glob.n > 0)
            return "/-/cache takes at most one parameter: endpoint=GLOB or key=KEY";
        url_decode_query(text, value);
        if (text->n == 0 || strlen(buf_string(text)) != text->n)
            return "The parameter needs a value, without NUL";
    }
    if (r->key.n > 0 && !inventory_is_key(buf_string(&r->key)))
        return "That is no key: " KEY_RULE;
    r->scan.selection.glob = r->glob.n > 0 ? buf_string(&r->glob) : NULL;
    r->scan.selection.key = r->key.n > 0 ? buf_string(&r->key) : NULL;
    return NULL;
}

void ops_serve_cache(struct core *core, struct exchange *x)
{
    bool purges = x->request.method == HTTP_DELETE;
    struct cache_request *r = xmalloc(sizeof *r);
    *r = (struct cache_request){core, x, .scan = {.purges = purges, on_frame, r}};
    requests++;
    http_add_header(x, "Cache-Control", SPAN("no-store"));
    const char *mistake = read_query(r, x->request.query);
    if (!purges && !rest_is_read(x)) {
        http_add_header(x, "Allow", SPAN("GET, HEAD, DELETE"));
        refuse(r, 405, "/-/cache takes GET and DELETE");
    } else if (mistake != NULL || x->request.body.n > 0) {
        refuse(r, 400, mistake != NULL ? mistake : "/-/cache takes its parameter in the query");
    } else if (requests > REQUESTS_MAX) {
        x->retry_soon = true;
        refuse(r, 503, "Four requests to /-/cache are already under way");
    } else {
        x->on_abort = on_abort;
        x->context = r;
        r->fleet = purges ? core_fleet(core) : NULL;
        if (r->fleet != NULL)
            core_publish(core, &(struct fleet_event){EVENT_PURGE, .selection = r->scan.selection});
        store_scan(core->cache.store, &r->scan, on_scanned, r);
    }
}
