#include "proxy/core/entry/entry_build.h"

#include <sys/param.h>

#include "base/memory.h"
#include "normalize/view/blocks.h"
#include "proxy/core/entry/passthrough.h"
#include "proxy/loop/work.h"
#include "json/json.h"

/* What the upstream's own answer would cost a model */

/* The figure is only a statistic, so it must not make a large miss slower. */
enum { SAMPLE_BYTES = 16 << 10 };

static uint64_t scale(uint64_t tokens, uint64_t sampled, uint64_t total)
{
    return sampled > 0 ? tokens * total / sampled : 0;
}

static uint64_t count_text(struct span text, const struct counter *counter)
{
    struct span sample = {text.p, MIN(text.n, SAMPLE_BYTES)};
    return scale(tokens_count(counter, sample), sample.n, text.n);
}

/* Adds the text of about `limit` bytes of a JSON string, and returns how many it took. */
static size_t add_beginning(struct buf *out, struct span string, size_t limit)
{
    size_t end = 1;
    while (end < string.n - 1 && end < limit)
        end += string.p[end] != '\\' ? 1 : string.p[end + 1] == 'u' ? 6 : 2;
    struct buf quoted = {0};
    buf_add_bytes(&quoted, string.p, end);
    buf_add_char(&quoted, '"');
    js_unquote(out, buf_span(&quoted));
    buf_free(&quoted);
    return end + 1;
}

static uint64_t count_blocks(struct span blocks, const struct counter *counter)
{
    struct buf sample = {0};
    size_t sampled = 0, total = 0;
    for (struct js_walk w = js_elements(blocks); js_next(&w);) {
        struct span string = block_text(w.value);
        total += string.n;
        if (string.n > 0 && sampled < SAMPLE_BYTES)
            sampled += add_beginning(&sample, string, SAMPLE_BYTES - sampled);
    }
    uint64_t tokens = sample.n > 0 ? tokens_count(counter, buf_span(&sample)) : 0;
    buf_free(&sample);
    return scale(tokens, sampled, total);
}

/* Counts a result's text blocks and text resources or, if it has none, its structuredContent; or
 * the whole of a REST body or a JSON-RPC error. A long text is estimated from its beginning. */
static uint64_t original_tokens(const struct upstream_reply *reply, const struct counter *counter)
{
    if (reply->kind != REPLY_RESULT)
        return reply->text.n > 0 ? count_text(reply->text, counter) : 0;
    uint64_t tokens = count_blocks(js_get(reply->text, "content"), counter);
    struct span structured = tokens == 0 ? js_get(reply->text, "structuredContent") : SPAN_NONE;
    return structured.n > 0 ? count_text(structured, counter) : tokens;
}

/* From a reply */

static void normalize_reply(struct normalized *out, const struct upstream_reply *reply,
                            const struct policy *policy)
{
    /* A server may send one placeholder both for what is absent and for what it failed to fetch. */
    struct normalize_rules rules = policy->normalize;
    rules.ignore_marks = reply->logged_trouble;

    /* These statuses say more than the code of a JSON-RPC error that came with them. */
    bool is_overload = reply->status == 429 || reply->status == 503;
    if (reply->kind == REPLY_RESULT)
        normalize_result(out, reply->text, &rules);
    else if (reply->kind == REPLY_BODY || is_overload)
        normalize_body(out, reply->text, reply->status, &rules);
    else
        normalize_rpc_error(out, reply->text);
}

/*
 * Even a passthrough result is normalized: to recognize a failure, and for other views. That is
 * most of the work for a large one, and is saved if it only passes by, and does not say that it has
 * failed.
 */
static bool only_passes_by(const struct upstream_reply *reply, const struct policy *policy,
                           const struct view_request *how)
{
    const struct rule *rule = &policy->rule;
    return !how->includes_answer && policy_is_passthrough(policy) && reply->kind == REPLY_RESULT &&
           work_is_large(reply->text.n) && rule->error_match.count == 0 &&
           rule->no_cache_match.count == 0 && js_type(js_get(reply->text, "isError")) != JS_TRUE;
}

void entry_build(struct cached_response *response, const struct upstream_reply *reply,
                 const struct policy *policy, const struct view_request *how)
{
    struct cached_response source = *response;
    struct normalized normalized = {0};
    struct buf members = {0};
    struct original original = {reply->text, reply->kind == REPLY_BODY ? reply->status : 0};

    bool is_normalized = !only_passes_by(reply, policy, how);
    if (is_normalized)
        normalize_reply(&normalized, reply, policy);
    source.passthrough = policy_is_passthrough(policy) && reply->kind != REPLY_ERROR;
    if (reply->kind != REPLY_ERROR)
        source.meta = original_write_result(&members, original, source.passthrough);
    if (source.passthrough)
        passthrough_minify(&members, policy);
    source.members =
        source.passthrough || members.n > strlen("{}") ? buf_span(&members) : SPAN_NONE;
    source.answer = normalized.answer;
    source.no_cache = normalized.no_cache;
    source.keep = policy->normalize.keep;
    struct counter counter = *how->counter;
    counter.model = how->view.model;
    source.original_tokens = original_tokens(reply, &counter);

    /* A raw view is made from the kept original, also for the caller that fetched it. */
    struct view_request first = *how;
    if (reply->as_sent.n > 0)
        original.bytes = reply->as_sent;
    first.view.raw = false;
    first.includes_answer = is_normalized;
    if (how->view.raw || policy->rule.ttl_ms > 0 || policy->rule.not_found_ttl_ms > 0)
        first.original = &original;
    if (source.passthrough && !first.view.with_blocks)
        passthrough_build(response, &source, &first, policy);
    else
        cached_response_render(response, &source, &first);
    response->no_store = normalized.no_store;
    buf_free(&members);
    normalized_free(&normalized);
}

/* From the store */

static bool is_same_answer(const struct answer *a, const struct answer *b)
{
    return a->code == b->code && span_equal(a->payload, b->payload) &&
           span_equal(a->upstream, b->upstream) && span_equal(a->text, b->text) &&
           span_equal(a->blocks, b->blocks) && span_equal(a->layout, b->layout);
}

static bool normalizes_alike(const struct cached_response *r, const struct policy *policy)
{
    struct buf original = {0};
    bool is_alike = cached_response_original(r, &original);
    struct upstream_reply reply = {r->original_status != 0 ? REPLY_BODY : REPLY_RESULT,
                                   buf_span(&original), .status = r->original_status};
    if (is_alike && reply.kind == REPLY_RESULT) {
        reply.text = js_parse(reply.text, JS_LENIENT | JS_ANY_DEPTH, NULL).value;
        is_alike = js_type(reply.text) == JS_OBJECT;
    }
    if (is_alike) {
        struct normalized now;
        normalize_reply(&now, &reply, policy);
        is_alike = is_same_answer(&now.answer, &r->answer) && !now.no_store && !now.no_cache;
        normalized_free(&now);
    }
    buf_free(&original);
    return is_alike;
}

/* Which texts are kept whole depends on the upstream's other tools, and so is not in the key. */
bool entry_has_other_rules(const struct cached_response *r, const struct policy *policy)
{
    return r->is_upgraded || (r->answer.format != FORMAT_JSON && r->keep != policy->normalize.keep);
}

bool entry_is_outdated(const struct cached_response *r, const struct policy *policy)
{
    if (!entry_has_other_rules(r, policy))
        return false;
    if (r->layout.original_size > 0)
        return !normalizes_alike(r, policy);
    return r->answer.format != FORMAT_JSON && !r->passthrough &&
           policy->normalize.keep == KEEP_ALL_TEXT &&
           !span_starts(r->answer.payload, "{\"_text\":");
}

bool entry_from_frame(struct cached_response *response, const struct frame *frame)
{
    const struct entry *entry = &frame->entry;
    *response = (struct cached_response){0};
    return !frame_is_internal(frame) && cached_response_read_head(response, entry) &&
           response->id == entry->id &&
           memory_has_room(frame->bytes.n +
                           cached_response_size_needed(response, entry, READ_ORIGINAL)) &&
           cached_response_load(response, entry, READ_ORIGINAL, NULL) &&
           response->answer.payload.n > 0;
}
