#include "proxy/core/entry/untouched.h"

#include <sys/param.h>

#include "normalize/attachments.h"
#include "normalize/conform.h"
#include "normalize/view/blocks.h"
#include "proxy/core/entry/selector_view.h"
#include "json/json.h"

#define NO_STRUCTURE_NOTE                                                                          \
    "The tool succeeded, and its result is above. isError is set only because no part of that "    \
    "result fits both max_tokens and the tool's outputSchema."

#define META_OMITTED "ergo-mcp-proxy/omitted"

struct cutting {
    const struct cached_response *source;
    const struct policy *policy;
    struct counter counter;
    size_t budget;
    struct buf result; /* the upstream's, as an object */

    struct span structured; /* the structuredContent to send, or absent */
    struct buf shortened;   /* holds it if it was cut */
    struct buf meta;        /* the result's `_meta` if it was cut */
    bool lacks_structure;   /* no valid part of it fits */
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

/* Some widgets parse their tool's text, and their calls look like a model's. So a budget that is
 * meant for every tool leaves an app's JSON whole. */
static bool may_be_for_widget(const struct cutting *c, struct span content)
{
    const struct rule *rule = &c->policy->rule;
    if (!c->policy->normalize.tool.is_app || rule->max_tokens_is_specific ||
        c->budget != rule->max_tokens)
        return false;
    struct buf scratch = {0};
    bool has_json = false;
    for (struct js_walk w = js_elements(content); !has_json && js_next(&w); scratch.n = 0) {
        struct span text = js_text(block_text(w.value), &scratch);
        has_json = js_type(js_parse(text, JS_STRICT, NULL).value) >= JS_ARRAY;
    }
    buf_free(&scratch);
    return has_json;
}

/* Counts one copy of what the result says. An app's structuredContent is for its widget alone. */
static bool fits(const struct cutting *c)
{
    const struct answer *answer = &c->source->answer;
    struct span result = buf_span(&c->result);
    size_t left = c->budget;
    if (blocks_tokens(js_get(result, "content"), &c->counter, left) > left)
        return may_be_for_widget(c, js_get(result, "content"));
    if (c->policy->normalize.tool.is_app || js_get(result, "structuredContent").n == 0)
        return true;
    left -= MIN(left, blocks_tokens(answer->blocks, &c->counter, left));
    return spend(&left, &c->counter, answer->payload) && spend(&left, &c->counter, answer->text);
}

/* Some clients show a model nothing but structuredContent, so the note has a cursor too. */
static void write_note(struct buf *out, struct span omitted)
{
    struct js_walk first = js_elements(omitted);
    struct span cursor = js_next(&first) ? js_get(first.value, "cursor") : SPAN_NONE;
    struct span path = js_get(first.value, "path");
    buf_add_string(out, "\"Cut to fit max_tokens.");
    if (cursor.n > 0)
        buf_printf(out, " For the rest of '%.*s', call proxy_read_more with the cursor %.*s",
                   (int)path.n - 2, path.p + 1, (int)cursor.n - 2, cursor.p + 1);
    buf_add_char(out, '"');
}

static void note_in_meta(struct cutting *c, struct span omitted)
{
    buf_add_char(&c->meta, '{');
    js_add_members(&c->meta, c->source->meta, (const char *[]){META_OMITTED, NULL});
    js_add_member(&c->meta, META_OMITTED, omitted);
    buf_add_char(&c->meta, '}');
}

/* Keeps what the envelope shows of structuredContent, or none if that cannot be valid and fit. */
static void cut_structure(struct cutting *c, const struct cached_response *cut)
{
    struct span omitted = js_get(js_get(cut->envelope, "meta"), "omitted");
    struct buf whole = {0}, note = {0}, counted = {0};
    struct js_scan scan = js_parse(c->structured, JS_LENIENT, &whole);
    bool is_kept = cut->minimum == 0 && cut->answer.code == 0 && scan.error == JS_OK &&
                   scan.depth <= DATA_DEPTH_MAX;
    if (is_kept) {
        size_t left = c->budget;
        write_note(&note, omitted);
        if (conform_cut(&c->shortened, c->policy->output_schema, buf_span(&whole),
                        js_get(cut->envelope, "data"), buf_span(&note)))
            note_in_meta(c, omitted);
        buf_add(&counted, buf_span(&c->shortened));
        attachments_refer_to(c->source->answer.blocks, &counted);
        is_kept = spend(&left, &c->counter, buf_span(&counted));
    }
    c->structured = is_kept ? buf_span(&c->shortened) : SPAN_NONE;
    c->lacks_structure = !is_kept && cut->answer.code == 0 && c->policy->output_schema.n > 0;
    buf_free(&whole);
    buf_free(&note);
    buf_free(&counted);
}

/* structuredContent is cut along with a full envelope, whatever format was asked for. */
static void render_cut(struct cached_response *cut, struct cutting *c, struct view_request how)
{
    struct cached_response source = *c->source;
    bool cuts_structure = js_type(c->structured) > JS_NULL && !c->policy->normalize.tool.is_app;
    source.untouched = false;
    source.members = SPAN_NONE;
    if (cuts_structure)
        how.view.format = VIEW_JSON;
    cached_response_render(cut, &source, &how);
    if (cuts_structure)
        cut_structure(c, cut);
}

/* Clients refuse a typed tool's success without valid structuredContent, but accept an error. */
static void write_members(struct buf *out, const struct cutting *c,
                          const struct cached_response *shown)
{
    bool is_error = shown->answer.code != 0 || c->lacks_structure;
    js_add_member(out, "structuredContent",
                  c->structured); /* first: see original_write_members() */
    js_add_members(out, buf_span(&c->result),
                   (const char *[]){"content", "structuredContent", "isError", NULL});
    js_add_member(out, "isError", is_error ? SPAN("true") : SPAN("false"));
    buf_add_char(out, ',');
    buf_add(out, shown->parts[PART_CONTENT]);
    for (struct js_walk w = js_elements(shown->answer.blocks); js_next(&w);) {
        if (cached_response_sends_block(shown, w.value)) {
            buf_add_char(out, ',');
            buf_add(out, w.value);
        }
    }
    if (c->lacks_structure)
        buf_add_string(out, ",{\"type\":\"text\",\"text\":\"" NO_STRUCTURE_NOTE "\"}");
    buf_add_char(out, ']');
}

/* Makes `shown` an untouched result, with its envelope as the content. */
static void make_result(struct cached_response *shown, const struct cutting *c)
{
    struct cached_response result = *shown;
    struct buf members = {0};
    write_members(&members, c, shown);
    result.untouched = true;
    result.members = buf_span(&members);
    if (c->meta.n > 0)
        result.meta = buf_span(&c->meta);
    cached_response_lay_out(shown, &result, NULL);
    shown->is_cut_untouched = true;
    cached_response_free(&result);
    buf_free(&members);
}

static void render_query(struct cached_response *out, struct cutting *c,
                         const struct view_request *how)
{
    selector_render(out, c->source, how);
    if (out->minimum > 0 || out->answer.code != 0)
        return;
    if (c->policy->mode == RESULT_UNTOUCHED_IN_BUDGET && c->budget > 0 && !fits(c)) {
        struct cached_response cut;
        render_cut(&cut, c, *how);
        cached_response_free(&cut);
    }
    make_result(out, c);
}

void untouched_render(struct cached_response *out, const struct cached_response *source,
                      const struct view_request *how, const struct policy *policy)
{
    struct cutting c = {source, policy, *how->counter, how->view.max_tokens};
    c.counter.model = how->view.model;
    buf_add_char(&c.result, '{');
    buf_add(&c.result, source->members);
    buf_add_char(&c.result, '}');
    c.structured = js_get(buf_span(&c.result), "structuredContent");
    if (how->selector.kind == SELECT_QUERY) {
        render_query(out, &c, how);
    } else if (fits(&c)) {
        *out = *source;
        blob_ref(out->owner);
    } else {
        render_cut(out, &c, *how);
        if (out->minimum == 0)
            make_result(out, &c);
    }
    buf_free(&c.result);
    buf_free(&c.shortened);
    buf_free(&c.meta);
}
