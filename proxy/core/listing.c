#include "proxy/core/listing.h"

#include <assert.h>

enum { PAGES_MAX = 1000, SIZE_MAX_BYTES = 64 << 20 };

static void on_page(struct call *call);

static void ask_for_page(struct pipeline *pipeline, struct listing *listing)
{
    listing->pages++;
    listing->call = (struct call){
        .request = {.origin = listing->origin,
                    .cache_use = CACHE_REFRESH,
                    .caller.headers = buf_span(&listing->headers),
                    .method = SPAN("tools/list"),
                    .params = buf_span(&listing->params)},
        .done = on_page,
    };
    bool is_answered = call_start(pipeline, &listing->call);
    assert(!is_answered); /* a refresh always goes to the upstream */
}

/* `done` may free the listing or start it again, so what it held is released from a copy. */
static void finish(struct listing *listing, const struct upstream_reply *failure)
{
    buf_add_char(&listing->tools, ']');
    listing->is_fallback = listing->call.served.ttl_ms < 0;
    struct listing held = *listing;
    struct upstream_reply why = failure != NULL ? *failure : (struct upstream_reply){0};
    listing->done(listing, failure == NULL ? buf_span(&held.tools) : SPAN_NONE,
                  failure != NULL ? &why : NULL);
    listing_cancel(&held);
}

static void on_page(struct call *call)
{
    struct listing *listing = CONTAINER_OF(call, struct listing, call);
    const struct upstream_reply *reply = call->served.passed;
    if (reply->kind != REPLY_RESULT) {
        int64_t code = 0;
        if (reply->kind == REPLY_ERROR)
            js_to_int(js_get(reply->text, "code"), &code);
        finish(listing, code == RPC_UNKNOWN_METHOD ? NULL : reply); /* a server without tools */
        return;
    }
    /* A page may be megabytes, so it is walked once and its tools are copied in one piece. */
    static const char *const names[] = {"tools", "nextCursor"};
    struct span values[COUNT(names)];
    rpc_pick(reply->text, names, values, COUNT(names));
    struct span tools = values[0], cursor = values[1];
    if (js_type(tools) == JS_ARRAY && !js_is_empty(tools)) {
        js_comma(&listing->tools);
        buf_add_bytes(&listing->tools, tools.p + strlen("["), tools.n - strlen("[]"));
    }
    if (js_type(cursor) != JS_STRING) {
        finish(listing, NULL);
    } else if (listing->pages == PAGES_MAX || listing->tools.n > SIZE_MAX_BYTES) {
        finish(listing, &(struct upstream_reply){
                            .kind = REPLY_FAILURE,
                            .status = 502,
                            .text = SPAN("the upstream's tool list has over 1000 pages or 64 MB")});
    } else {
        listing->params.n = 0;
        buf_printf(&listing->params, "{\"cursor\":%.*s}", SPAN_ARG(cursor));
        call_end(call);
        ask_for_page(call->pipeline, listing);
    }
}

void listing_start(struct pipeline *pipeline, struct listing *listing, struct span headers)
{
    *listing = (struct listing){listing->origin, listing->done};
    buf_add(&listing->headers, headers);
    buf_add_char(&listing->tools, '[');
    ask_for_page(pipeline, listing);
}

void listing_cancel(struct listing *listing)
{
    call_end(&listing->call);
    buf_free(&listing->headers);
    buf_free(&listing->params);
    buf_free(&listing->tools);
}
