#include "proxy/core/untouched.h"

#include <sys/param.h>

#include "normalize/attachments.h"
#include "normalize/conform.h"
#include "normalize/view/blocks.h"
#include "json/json.h"

#define NO_STRUCTURE_NOTE                                                                          \
    "The tool succeeded, and its result is above. isError is set only because no part of that "    \
    "result fits both max_tokens and the tool's outputSchema."

struct cutting {
    const struct cached_response *source;
    const struct policy *policy;
    struct counter counter;
    size_t budget;
    struct buf result; /* the upstream's, as an object */
};

/* The envelope holds all that the result does, and more. */
bool untouched_is_known_to_fit(const struct cached_response *response, struct view_options view)
{
    const struct view_options *own = &response->view;
    return view.max_tokens == 0 ||
           (!response->truncated && response->minimum == 0 && response->tokens <= view.max_tokens &&
            own->model == view.model && own->vocabularies == view.vocabularies &&
            own->format == VIEW_JSON);
}

/* Takes the text's tokens from what is left of a budget. False if it has more. */
static bool spend(size_t *left, const struct counter *counter, struct span text)
{
    size_t tokens = tokens_count_up_to(counter, text, *left);
    if (tokens > *left)
        return false;
    *left -= tokens;
    return true;
}

/* Counts one copy of what the result says. An app's structuredContent is for its widget alone. */
static bool fits(const struct cutting *c)
{
    const struct answer *answer = &c->source->answer;
    struct span result = buf_span(&c->result);
    size_t left = c->budget;
    if (blocks_tokens(js_get(result, "content"), &c->counter, left) > left)
        return false;
    if (c->policy->normalize.tool.is_app || js_get(result, "structuredContent").n == 0)
        return true;
    left -= MIN(left, blocks_tokens(answer->blocks, &c->counter, left));
    return spend(&left, &c->counter, answer->payload) && spend(&left, &c->counter, answer->text);
}

/* Writes what the envelope shows of structuredContent. False if that cannot be valid and fit. */
static bool cut_structure(struct buf *out, const struct cutting *c, struct span structured,
                          struct span envelope)
{
    struct buf whole = {0}, counted = {0};
    struct js_scan scan = js_parse(structured, JS_LENIENT, &whole);
    bool is_cut = scan.error == JS_OK && scan.depth <= DATA_DEPTH_MAX;
    if (is_cut) {
        size_t left = c->budget;
        conform_cut(out, c->policy->output_schema, buf_span(&whole), js_get(envelope, "data"));
        buf_add(&counted, buf_span(out));
        attachments_refer_to(c->source->answer.blocks, &counted);
        is_cut = spend(&left, &c->counter, buf_span(&counted));
    }
    buf_free(&whole);
    buf_free(&counted);
    return is_cut;
}

/* Clients refuse a typed tool's success without valid structuredContent, but accept an error. */
static void write_members(struct buf *out, const struct cutting *c,
                          const struct cached_response *cut)
{
    struct span result = buf_span(&c->result), structured = js_get(result, "structuredContent");
    struct buf shortened = {0};
    bool failed = cut->answer.code != 0, lacks_structure = false;
    if (js_type(structured) > JS_NULL && !c->policy->normalize.tool.is_app) {
        bool is_kept = !failed && cut_structure(&shortened, c, structured, cut->envelope);
        lacks_structure = !is_kept && !failed && c->policy->output_schema.n > 0;
        structured = is_kept ? buf_span(&shortened) : SPAN_NONE;
    }
    js_add_member(out, "structuredContent", structured); /* first, as in original_write_members() */
    js_add_members(out, result, (const char *[]){"content", "structuredContent", "isError", NULL});
    js_add_member(out, "isError", failed || lacks_structure ? SPAN("true") : SPAN("false"));
    buf_add_char(out, ',');
    buf_add(out, cut->parts[PART_CONTENT]);
    for (struct js_walk w = js_elements(cut->answer.blocks); js_next(&w);) {
        if (cached_response_sends_block(cut, w.value)) {
            buf_add_char(out, ',');
            buf_add(out, w.value);
        }
    }
    if (lacks_structure)
        buf_add_string(out, ",{\"type\":\"text\",\"text\":\"" NO_STRUCTURE_NOTE "\"}");
    buf_add_char(out, ']');
    buf_free(&shortened);
}

static void render_cut(struct cached_response *out, const struct cutting *c,
                       struct view_request how)
{
    struct cached_response source = *c->source, cut;
    source.untouched = false;
    source.members = SPAN_NONE;
    how.view.format = VIEW_JSON;
    cached_response_render(&cut, &source, &how);
    if (cut.minimum > 0) {
        *out = cut;
        return;
    }
    struct buf members = {0};
    write_members(&members, c, &cut);
    source.untouched = true;
    source.members = buf_span(&members);
    source.answer = (struct answer){.code = cut.answer.code, .payload = SPAN("null")};
    how.view.max_tokens = 0; /* only `members` is sent of this response */
    cached_response_render(out, &source, &how);
    out->tokens = cut.tokens;
    out->is_cut_untouched = true;
    cached_response_free(&cut);
    buf_free(&members);
}

void untouched_render(struct cached_response *out, const struct cached_response *source,
                      const struct view_request *how, const struct policy *policy)
{
    struct cutting c = {source, policy, *how->counter, how->view.max_tokens};
    c.counter.model = how->view.model;
    buf_add_char(&c.result, '{');
    buf_add(&c.result, source->members);
    buf_add_char(&c.result, '}');
    if (fits(&c)) {
        *out = *source;
        blob_ref(out->owner);
    } else {
        render_cut(out, &c, *how);
    }
    buf_free(&c.result);
}
