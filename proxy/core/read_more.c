#include "proxy/core/read_more.h"

/* The view is that of the cut, unless this call has options of its own. */
static struct view_options view_of(const struct call *call, const struct cursor *cursor)
{
    struct view_options view = deliver_view(call);
    if (!call->options.has_model)
        view.model = cursor->model;
    if (!call->options.has_max_tokens)
        view.max_tokens = cursor->max_tokens;
    if (!call->options.has_format)
        view.format = cursor->format;
    if (cursor->is_suspect)
        view.suspect = "this comes from an answer that may be empty or incomplete";
    return view;
}

static bool is_hidden(const struct registry *registry, struct span name)
{
    const struct endpoint *endpoint = registry_find(registry, name);
    return endpoint != NULL && endpoint->policy->rule.hide;
}

static void serve_cursor(struct cache *cache, const struct registry *registry, struct call *call,
                         const struct cursor *cursor, const struct selector *selector,
                         cursor_retry_fn *retry)
{
    struct delivery delivery = {.outcome = OUTCOME_HIT,
                                .view = view_of(call, cursor),
                                .store = cache->store,
                                .position = cursor->position,
                                .selector = *selector};
    struct found found;
    store_read_begin(cache->store);
    bool is_here = lookup_id(&found, cache->store, cursor->answer_id);
    bool is_found = is_here && !is_hidden(registry, found.entry.endpoint) &&
                    client_may_call(call->client, found.entry.endpoint);
    if (is_found) {
        delivery.endpoint = found.entry.endpoint;
        delivery.age_ms = found.freshness.age_ms;
    }
    bool goes_on = is_here ? is_found && lookup_deliver(cache, &found, call, &delivery)
                           : shared_cursor_fetch(cache, registry, call, cursor->answer_id, retry);
    if (!goes_on)
        deliver_failure(
            call, 410, SPAN("the answer behind this cursor is gone; call the original tool again"));
    store_read_end(cache->store);
}

void read_more_serve(struct cache *cache, const struct registry *registry, struct call *call,
                     const struct selector *selector, cursor_retry_fn *retry)
{
    struct buf text = {0}, bytes = {0};
    struct cursor cursor;
    struct key key =
        signing_key(cache->store, call->policy->settings->config, "cursor", call->caller.headers);
    if (cursor_read(&cursor, &key, js_text(js_get(call->arguments, "cursor"), &text), &bytes))
        serve_cursor(cache, registry, call, &cursor, selector, retry);
    else
        deliver_failure(call, 400,
                        SPAN("the argument \"cursor\" must be a cursor from meta.omitted, exactly "
                             "as it was given to this caller"));
    buf_free(&text);
    buf_free(&bytes);
}
