#include "proxy/core/entry/passthrough.h"

#include <sys/param.h>

#include "normalize/attachments.h"
#include "normalize/conform.h"
#include "normalize/equivalence.h"
#include "normalize/view/blocks.h"
#include "proxy/core/entry/selector.h"
#include "proxy/rpc/message.h"
#include "json/json.h"

#define META_OMITTED "ergo-mcp-proxy/omitted"

/* No count reaches it, and it can still be multiplied by the bytes of a token. */
#define NO_LIMIT (SIZE_MAX / TOKEN_BYTES_MAX / 4)

/* Counting */

static struct counter counter_of(const struct view_request *how)
{
    struct counter counter = *how->counter;
    counter.model = how->view.model;
    return counter;
}

static size_t budget_of(const struct view_options *view, const struct policy *policy)
{
    return policy->mode == RESULT_PASSTHROUGH_IN_BUDGET ? MIN(view->max_tokens, NO_LIMIT) : 0;
}

/* A client shows a model the text or structuredContent, so the larger of them counts. Some number
 * above `limit` if it is over that. */
static size_t count(const struct cached_response *source, const struct counter *counter,
                    size_t limit, bool with_structured)
{
    const struct answer *answer = &source->answer;
    size_t text = blocks_tokens(js_get(source->members, "content"), counter, limit);
    if (text > limit || !with_structured || js_get(source->members, "structuredContent").n == 0)
        return text;
    return MAX(text, MIN(blocks_tokens(answer->blocks, counter, limit), limit + 1) +
                         tokens_count_up_to(counter, answer->payload, limit) +
                         tokens_count_up_to(counter, answer->text, limit));
}

/* Some widgets parse their tool's text, and their calls look like a model's. So a budget that is
 * meant for every tool leaves an app's JSON whole. */
static bool may_be_for_widget(const struct cached_response *source, const struct view_options *view,
                              const struct rule *rule)
{
    if (!view->shows_apps || rule->max_tokens_is_specific || view->max_tokens != rule->max_tokens)
        return false;
    struct buf scratch = {0};
    bool has_json = false;
    for (struct js_walk w = js_elements(js_get(source->members, "content"));
         !has_json && js_next(&w); scratch.n = 0) {
        struct span text = js_text(block_text(w.value), &scratch);
        has_json = js_type(js_parse(text, JS_STRICT, NULL).value) >= JS_ARRAY;
    }
    buf_free(&scratch);
    return has_json;
}

/* A client that shows an app gives its structuredContent to the widget alone. */
static bool fits(const struct cached_response *source, const struct view_request *how,
                 const struct policy *policy)
{
    struct counter counter = counter_of(how);
    size_t budget = budget_of(&how->view, policy);
    return budget == 0 || count(source, &counter, budget, !how->view.shows_apps) <= budget ||
           may_be_for_widget(source, &how->view, &policy->rule);
}

bool passthrough_is_ready(const struct cached_response *response, const struct view_options *view,
                          const struct policy *policy)
{
    const struct view_options *own = &response->view;
    size_t budget = budget_of(view, policy);
    return cached_response_is_passed(response) &&
           (budget == 0 || (own->max_tokens > 0 && own->max_tokens <= budget &&
                            own->model == view->model && own->vocabularies == view->vocabularies));
}

/* A new result */

/* Replaces a string of the result, if its text is the same JSON with more white space. */
static bool minify_string(struct buf *result, struct span string, struct span structured)
{
    struct buf scratch = {0}, compact = {0}, rewritten = {0};
    struct span text = js_text(string, &scratch);
    bool repeats = js_type(js_parse(text, JS_STRICT, &compact).value) >= JS_ARRAY &&
                   compact.n < text.n && text_is_equivalent(text, structured);
    if (repeats) {
        buf_room(&rewritten, result->n);
        buf_add(&rewritten, span_between(result->p, string.p));
        js_quote(&rewritten, buf_span(&compact));
        buf_add(&rewritten, span_between(string.p + string.n, result->p + result->n));
        buf_free(result);
        *result = rewritten;
    }
    buf_free(&scratch);
    buf_free(&compact);
    return repeats;
}

void passthrough_minify(struct buf *result, const struct policy *policy)
{
    struct tool_traits tool = policy->normalize.tool;
    if (policy->mode != RESULT_PASSTHROUGH_IN_BUDGET || !tool.typed ||
        tool_returns_exact_text(tool))
        return;
    struct buf structured = {0};
    js_parse(js_get(buf_span(result), "structuredContent"), JS_LENIENT, &structured);
    for (struct js_walk w = js_elements(js_get(buf_span(result), "content")); js_next(&w);)
        if (structured.n > 0 && js_is(js_get(w.value, "type"), "text") &&
            minify_string(result, js_get(w.value, "text"), buf_span(&structured)))
            break;
    buf_free(&structured);
}

/* It is counted once, now, if it is going to be stored or has a budget to meet. */
void passthrough_build(struct cached_response *out, const struct cached_response *source,
                       const struct view_request *how, const struct policy *policy)
{
    struct cached_response counted = *source;
    struct view_request request = *how;
    struct counter counter = counter_of(how);
    size_t budget = budget_of(&how->view, policy), limit = budget > 0 ? budget : NO_LIMIT;
    bool is_worthwhile =
        policy->mode == RESULT_PASSTHROUGH_IN_BUDGET && (budget > 0 || how->original != NULL);
    size_t tokens = is_worthwhile ? count(source, &counter, limit, true) : SIZE_MAX;
    counted.tokens = tokens <= limit ? tokens : source->original_tokens;
    request.view.max_tokens = tokens <= limit ? MAX(tokens, 1) : 0;
    cached_response_pass(out, &counted, &request);
}

/* Cutting */

/* The result's own structuredContent and `_meta` once they have been cut. */
struct cutting {
    struct buf structured, meta;
};

static bool is_within_budget(struct span structured, const struct cached_response *source,
                             const struct view_request *how)
{
    struct counter counter = counter_of(how);
    struct buf counted = {0};
    size_t budget = how->view.max_tokens;
    buf_add(&counted, structured);
    attachments_refer_to(source->answer.blocks, &counted);
    bool is_within = tokens_count_up_to(&counter, buf_span(&counted), budget) <= budget;
    buf_free(&counted);
    return is_within;
}

/* Some clients show a model nothing else, so a part is sent only where it can say that it is one.
 */
static void write_part(struct buf *out, struct span part, struct span omitted,
                       const struct view_request *how, const struct policy *policy)
{
    const struct span wrapper = SPAN("{\"result\":");
    bool is_object = js_type(part) == JS_OBJECT;
    struct buf note = {0};
    notes_write(&note, &(struct notes){.cut = omitted});
    if (how->view.structured == STRUCTURED_WRAPPED && !is_object) {
        buf_add(out, span_after(wrapper, conform_open_note(out, wrapper, buf_span(&note))));
        buf_add(out, part);
        buf_add_char(out, '}');
    } else if (is_object && (policy->takes_note || how->view.structured == STRUCTURED_WRAPPED)) {
        buf_add(out, span_after(part, conform_open_note(out, part, buf_span(&note))));
    }
    buf_free(&note);
}

/* Keeps what a json envelope would show of `whole`. */
static bool cut_structured(struct cutting *c, struct span whole,
                           const struct cached_response *source, const struct view_request *how,
                           const struct policy *policy)
{
    struct view view;
    struct buf part = {0};
    cached_response_cut_json(&view, source, how);
    struct span envelope = buf_span(&view.text);
    struct span omitted = js_get(js_get(envelope, "meta"), "omitted");
    if (view.minimum == 0)
        conform_cut(&part, policy->output_schema, whole, js_get(envelope, "data"));
    if (span_equal(buf_span(&part), whole)) {
        buf_add(&c->structured, whole);
    } else if (part.n > 0) {
        write_part(&c->structured, buf_span(&part), omitted, how, policy);
        rpc_set_member(&c->meta, source->meta, META_OMITTED, omitted);
    }
    view_free(&view);
    buf_free(&part);
    return c->structured.n > 0 && is_within_budget(buf_span(&c->structured), source, how);
}

/* The structuredContent that goes with a cut envelope. Absent if no valid part of it fits. */
static struct span structured_within_budget(struct cutting *c, const struct cached_response *source,
                                            const struct view_request *how,
                                            const struct policy *policy)
{
    struct span structured = how->structured;
    if (js_type(structured) <= JS_NULL || how->view.shows_apps)
        return structured;
    struct buf whole = {0};
    struct js_scan scan = js_parse(structured, JS_LENIENT, &whole);
    bool is_kept = source->answer.code == 0 && scan.error == JS_OK &&
                   scan.depth <= DATA_DEPTH_MAX &&
                   cut_structured(c, buf_span(&whole), source, how, policy);
    buf_free(&whole);
    return is_kept ? buf_span(&c->structured) : SPAN_NONE;
}

void passthrough_render(struct cached_response *out, const struct cached_response *source,
                        const struct view_request *how, const struct policy *policy)
{
    bool is_whole = fits(source, how, policy);
    if (is_whole && how->selector.kind == SELECT_NOTHING) {
        struct cached_response whole = *source;
        whole.tokens = cached_response_is_passed(source) ? source->tokens : source->original_tokens;
        cached_response_pass(out, &whole, how);
        return;
    }
    struct cutting c = {0};
    struct cached_response cut = *source;
    struct view_request request = *how;
    cut.passthrough = false;
    request.structured = js_get(source->members, "structuredContent");
    if (request.view.structured == STRUCTURED_ENVELOPE)
        request.view.structured = STRUCTURED_NONE;
    if (!is_whole)
        request.structured = structured_within_budget(&c, &cut, &request, policy);
    if (request.structured.n > 0 && c.meta.n > 0)
        cut.meta = buf_span(&c.meta);
    selector_render(out, &cut, &request);
    buf_free(&c.structured);
    buf_free(&c.meta);
}
