#include "proxy/core/entry_build.h"

/* A hit adds `_meta` and `resultType` by itself, as its caller's era needs them. */
static void write_members(struct buf *out, struct cached_response *source, struct span result)
{
    for (struct js_walk w = js_members(result); js_next(&w);) {
        bool is_replaced = js_is(w.name, "content") || js_is(w.name, "structuredContent") ||
                           js_is(w.name, "isError");
        if (js_is(w.name, "_meta")) {
            source->meta = w.value;
        } else if (!js_is(w.name, "resultType") && (source->untouched || !is_replaced)) {
            js_comma(out);
            buf_add(out, span_between(w.name.p, w.value.p + w.value.n));
        }
    }
}

static void write_body_as_result(struct buf *out, const struct upstream_reply *reply)
{
    buf_add_string(out, "\"content\":[{\"type\":\"text\",\"text\":");
    js_quote(out, reply->text);
    buf_add_string(out, reply->status >= 400 ? "}],\"isError\":true" : "}],\"isError\":false");
}

void entry_build(struct cached_response *response, const struct upstream_reply *reply,
                 const struct policy *policy, const struct view_request *how)
{
    struct cached_response source = *response;
    struct normalized normalized;
    struct buf members = {0};

    /* Even an untouched result is normalized: to recognize a failure, and for REST's envelope. */
    source.untouched = policy->rule.normalize == NORMALIZE_OFF;
    if (reply->kind == REPLY_RESULT) {
        normalize_result(&normalized, reply->text, &policy->normalize);
        write_members(&members, &source, reply->text);
    } else if (reply->kind == REPLY_BODY) {
        normalize_body(&normalized, reply->text, reply->status, &policy->normalize);
        if (source.untouched)
            write_body_as_result(&members, reply);
    } else {
        normalize_rpc_error(&normalized, reply->text);
    }
    source.answer = normalized.answer;
    source.no_cache = normalized.no_cache;
    source.members = buf_span(&members);
    cached_response_render(response, &source, how);
    buf_free(&members);
    normalized_free(&normalized);
}
