/* The envelope as Markdown: a title, what is known of the answer, and then the answer. */
#include <inttypes.h>

#include "normalize/view/envelope.h"
#include "normalize/view/markdown.h"

static void add_error(struct buf *out, const struct envelope *e)
{
    struct span details = js_get(e->parts[PART_PAYLOAD], "details");
    buf_printf(out, "**Error %d:** ", e->code);
    markdown_add_inline(out, js_get(e->parts[PART_PAYLOAD], "message"));
    markdown_add_section(out, "details", details);
}

static void add_description(struct buf *out, const char *label, struct span value)
{
    if (value.n > 0) {
        buf_printf(out, "\n>\n> %s: ", label);
        markdown_add_inline(out, value);
    }
}

static void add_cuts(struct buf *out, struct span cuts, const char *within)
{
    for (struct js_walk w = js_elements(cuts); js_next(&w);) {
        struct span path = js_get(w.value, "path"), cursor = js_get(w.value, "cursor");
        markdown_end_block(out);
        buf_printf(out, "> **Cut:** %s", within);
        if (!js_is(path, ""))
            markdown_add_inline(out, path);
        buf_printf(out, " shows %.*s of %.*s. ", SPAN_ARG(js_get(w.value, "shown")),
                   SPAN_ARG(js_get(w.value, "total")));
        if (cursor.n > 0)
            buf_printf(out, "For the rest, call `proxy_read_more` with the cursor `%.*s`.",
                       (int)cursor.n - 2, cursor.p + 1);
        else
            markdown_add_inline(out, js_get(w.value, "note"));
        add_description(out, "Lines", js_get(w.value, "lines"));
        add_description(out, "Outline", js_get(w.value, "outline"));
        add_description(out, "Query", js_get(w.value, "query"));
        add_description(out, "Members not shown", js_get(w.value, "members"));
    }
}

/* Starts a quotation with a label in bold. */
static void add_note(struct buf *out, const char *label)
{
    markdown_end_block(out);
    buf_printf(out, "> **%s:** ", label);
}

static void add_age(struct buf *out, const struct render_options *options)
{
    if (options->stale) {
        add_note(out, "Stale");
        buf_printf(out, "the upstream failed, so this is an older answer, from %" PRIu64 " s ago.",
                   options->age_s);
    }
    if (options->invalidated) {
        add_note(out, "Invalidated");
        buf_add_string(out, "the answer behind this cursor has been invalidated since. Call the "
                            "tool again for a current one.");
    }
}

static void add_notes(struct buf *out, const struct envelope *e)
{
    const struct render_options *options = e->options;
    struct span cursor = js_get(options->selected, "cursor");
    add_age(out, options);
    if (options->suspect != NULL) {
        add_note(out, "Suspect");
        markdown_add_text(out, span_of(options->suspect));
    }
    add_cuts(out, e->omitted, e->code == 0 ? "data" : "error");
    add_cuts(out, e->omitted_meta, "meta");
    if (options->selected.n > 0) {
        add_note(out, "Selected");
        markdown_add_inline(out, js_get(options->selected, "query"));
    }
    if (cursor.n > 0)
        buf_printf(out, ". For the whole, call `proxy_read_more` with the cursor `%.*s`.",
                   (int)cursor.n - 2, cursor.p + 1);
    if (options->hint.n > 0) {
        add_note(out, "Hint");
        markdown_add_inline(out, options->hint);
    }
    if (options->matched_lines > 0) {
        add_note(out, "Matched lines");
        buf_add_uint(out, options->matched_lines);
    }
    if (e->lines.n > 0) {
        add_note(out, "Lines");
        markdown_add_inline(out, e->lines);
    }
}

void markdown_add_envelope(struct buf *out, const struct envelope *e)
{
    buf_add_string(out, "# ");
    markdown_add_text(out, e->options->endpoint);
    add_notes(out, e);
    markdown_end_block(out);
    if (e->code == 0)
        markdown_add_blocks(out, e->parts[PART_PAYLOAD]);
    else
        add_error(out, e);
    for (enum part part = PART_UPSTREAM; part < PART_COUNT; part++)
        markdown_add_section(out, part_name(part), e->parts[part]);
    markdown_add_section(out, "layout", e->layout);
    markdown_end_block(out);
}
