#include "proxy/core/entry/entry_build.h"

#include "proxy/core/entry/original_tokens.h"

void entry_build(struct cached_response *response, const struct upstream_reply *reply,
                 const struct policy *policy, const struct view_request *how)
{
    struct cached_response source = *response;
    struct normalized normalized;
    struct buf members = {0};
    struct original original = {reply->text, reply->kind == REPLY_BODY ? reply->status : 0};

    /* These statuses say more than the code of a JSON-RPC error that came with them. */
    bool is_overload = reply->status == 429 || reply->status == 503;

    /* Even an untouched result is normalized: to recognize a failure, and for REST's envelope. */
    source.untouched = policy_is_untouched(policy);
    if (reply->kind == REPLY_RESULT)
        normalize_result(&normalized, reply->text, &policy->normalize);
    else if (reply->kind == REPLY_BODY || is_overload)
        normalize_body(&normalized, reply->text, reply->status, &policy->normalize);
    else
        normalize_rpc_error(&normalized, reply->text);
    if (reply->kind != REPLY_ERROR)
        source.meta = original_write_members(&members, original, source.untouched);
    source.answer = normalized.answer;
    source.no_cache = normalized.no_cache;
    source.members = buf_span(&members);
    struct counter counter = *how->counter;
    counter.model = how->view.model;
    source.original_tokens = original_tokens(reply, &counter);

    /* A raw view is made from the kept original, also for the caller that fetched it. */
    struct view_request first = *how;
    if (reply->as_sent.n > 0)
        original.bytes = reply->as_sent;
    first.view.raw = false;
    if (how->view.raw || policy->rule.ttl_ms > 0 || policy->rule.not_found_ttl_ms > 0)
        first.original = &original;
    cached_response_render(response, &source, &first);
    response->no_store = normalized.no_store;
    buf_free(&members);
    normalized_free(&normalized);
}
