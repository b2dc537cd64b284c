#include "proxy/core/listing.h"

enum { PAGES_MAX = 1000, SIZE_MAX_BYTES = 64 << 20 };

static void on_page(struct passthrough *passthrough, const struct upstream_reply *reply);

static void ask_for_page(struct core *core, struct listing *listing)
{
    listing->pages++;
    listing->passthrough = (struct passthrough){
        .caller.headers = buf_span(&listing->headers),
        .method = SPAN("tools/list"),
        .params = buf_span(&listing->params),
        .refresh = true,
        .done = on_page,
    };
    passthrough_start(core, &listing->passthrough);
}

static void end(struct listing *listing, const struct upstream_reply *failure)
{
    struct buf headers = listing->headers, params = listing->params, tools = listing->tools;
    buf_add_char(&tools, ']');
    listing->done(listing, failure == NULL ? buf_span(&tools) : SPAN_NONE, failure);
    buf_free(&headers);
    buf_free(&params);
    buf_free(&tools);
}

static void on_page(struct passthrough *passthrough, const struct upstream_reply *reply)
{
    struct listing *listing = CONTAINER_OF(passthrough, struct listing, passthrough);
    if (reply->kind != REPLY_RESULT) {
        int64_t code = 0;
        if (reply->kind == REPLY_ERROR)
            js_to_int(js_get(reply->text, "code"), &code);
        end(listing, code == RPC_UNKNOWN_METHOD ? NULL : reply); /* a server without tools */
        return;
    }
    for (struct js_walk w = js_elements(js_get(reply->text, "tools")); js_next(&w);) {
        js_comma(&listing->tools);
        buf_add(&listing->tools, w.value);
    }
    struct span cursor = passthrough_next_cursor(reply->text);
    if (cursor.n == 0) {
        end(listing, NULL);
    } else if (listing->pages == PAGES_MAX || listing->tools.n > SIZE_MAX_BYTES) {
        end(listing, &(struct upstream_reply){
                         .kind = REPLY_FAILURE,
                         .status = 502,
                         .text = SPAN("the upstream's tool list has over 1000 pages or 64 MB")});
    } else {
        listing->params.n = 0;
        buf_printf(&listing->params, "{\"cursor\":%.*s}", SPAN_ARG(cursor));
        ask_for_page(passthrough->core, listing);
    }
}

void listing_start(struct core *core, struct listing *listing, struct span headers)
{
    *listing = (struct listing){.done = listing->done};
    buf_add(&listing->headers, headers);
    buf_add_char(&listing->tools, '[');
    ask_for_page(core, listing);
}

void listing_abandon(struct listing *listing)
{
    passthrough_abandon(&listing->passthrough);
    buf_free(&listing->headers);
    buf_free(&listing->params);
    buf_free(&listing->tools);
}
