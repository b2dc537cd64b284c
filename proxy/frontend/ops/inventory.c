#include "proxy/frontend/ops/inventory.h"

#include <inttypes.h>
#include <sodium.h>
#include <sys/param.h>

#include "proxy/core/call.h"
#include "json/json.h"

bool inventory_is_key(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    return text[digits] == '\0' && digits >= KEY_SHORT_DIGITS && digits <= 2 * sizeof(struct key);
}

void inventory_add(void *inventory, const struct frame *frame)
{
    struct inventory *all = inventory;
    if (all->count == all->capacity) {
        all->capacity = MAX(2 * all->capacity, 64);
        all->items = xrealloc(all->items, all->capacity * sizeof *all->items);
    }
    const struct entry *entry = &frame->entry;
    uint64_t age_ms = moment_age_ms(entry->stored, moment_now());
    struct inventory_item item = {
        .endpoint = span_dup(entry->endpoint),
        .key = frame->key,
        .id = entry->id,
        .listed = frame_is_listed(frame),
        .expired = age_ms >= entry->ttl_ms,
        .bytes = frame->bytes.n,
        .stored_ms = entry->stored.wall_ms,
        .age_ms = age_ms,
        .ttl_ms = entry->ttl_ms,
    };
    all->items[all->count++] = item;
}

static int compare_items(const void *left, const void *right)
{
    const struct inventory_item *a = left, *b = right;
    int order = strcmp(a->endpoint, b->endpoint);
    return order != 0 ? order : (a->stored_ms < b->stored_ms) - (a->stored_ms > b->stored_ms);
}

void inventory_sort(struct inventory *inventory)
{
    if (inventory->count > 0)
        qsort(inventory->items, inventory->count, sizeof *inventory->items, compare_items);
}

const struct inventory_item *inventory_first(const struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++)
        if (inventory->items[i].listed)
            return &inventory->items[i];
    return NULL;
}

static void open_item(struct buf *out, const struct inventory_item *item)
{
    char key[2 * sizeof item->key + 1];
    sodium_bin2hex(key, sizeof key, item->key.bytes, sizeof item->key);
    buf_add_string(out, "{\"endpoint\":");
    js_quote(out, span_of(item->endpoint));
    buf_printf(out,
               ",\"key\":\"%s\",\"bytes\":%" PRIu64 ",\"stored_ms\":%" PRIu64 ",\"age_ms\":", key,
               item->bytes, item->stored_ms);
    if (item->age_ms == UINT64_MAX)
        buf_add_string(out, "null");
    else
        buf_add_uint(out, item->age_ms);
    buf_printf(out, ",\"ttl_ms\":%" PRIu64 ",\"expired\":%s", item->ttl_ms,
               item->expired ? "true" : "false");
}

void inventory_write(struct buf *out, const struct inventory *inventory)
{
    buf_add_char(out, '[');
    for (size_t i = 0; i < inventory->count; i++) {
        if (!inventory->items[i].listed)
            continue;
        js_comma(out);
        open_item(out, &inventory->items[i]);
        buf_add_char(out, '}');
    }
    buf_add_char(out, ']');
}

void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->count; i++)
        free(inventory->items[i].endpoint);
    free(inventory->items);
}

static const char *state_of(const struct entry *entry, bool is_invalidated)
{
    uint64_t age_ms = moment_age_ms(entry->stored, moment_now());
    if (is_invalidated)
        return "invalidated";
    if (age_ms < entry->ttl_ms)
        return "fresh";
    return age_ms < entry->serve_ms ? "stale" : "expired";
}

static void add_as_json(struct buf *out, struct span text)
{
    if (text.p == NULL)
        buf_add_string(out, "null");
    else if (js_parse(text, JS_ANY_DEPTH, NULL).error == JS_OK)
        buf_add(out, text);
    else
        js_quote(out, text);
}

/* Where the body is not the envelope itself, that is rendered from the whole answer. */
static void add_envelope(struct buf *out, const struct cached_response *stored,
                         struct span endpoint)
{
    if (stored->envelope.n > 0) {
        add_as_json(out, stored->envelope);
        return;
    }
    const struct counter counter = {0};
    struct view_request how = {endpoint, view_options_plain(&counter), &counter};
    struct cached_response view;
    how.view.format = stored->view.format;
    cached_response_render(&view, stored, &how);
    add_as_json(out, view.envelope);
    cached_response_free(&view);
}

struct entry_details entry_details_of(const struct entry *entry, bool is_invalidated)
{
    struct entry_details details = {state_of(entry, is_invalidated)};
    struct cached_response response = {0};
    struct buf original = {0};
    bool is_read = cached_response_read_head(&response, entry) &&
                   cached_response_load(&response, entry, READ_ORIGINAL, NULL);
    bool has_original = is_read && cached_response_original(&response, &original);
    if (is_read)
        add_envelope(&details.envelope, &response, entry->endpoint);
    else
        add_as_json(&details.envelope, SPAN_NONE);
    add_as_json(&details.original, has_original ? buf_span(&original) : SPAN_NONE);
    buf_free(&original);
    cached_response_free(&response);
    return details;
}

void entry_details_write(struct buf *out, const struct inventory_item *item,
                         const struct entry_details *details)
{
    open_item(out, item);
    buf_printf(out, ",\"state\":\"%s\"", details->state);
    js_add_member(out, "envelope", buf_span(&details->envelope));
    js_add_member(out, "original", buf_span(&details->original));
    buf_add_char(out, '}');
}

void entry_details_free(struct entry_details *details)
{
    buf_free(&details->envelope);
    buf_free(&details->original);
}
