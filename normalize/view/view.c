/*
 * Fitting a budget. Cuts are planned in bytes; the envelope is then written and counted as it will
 * be sent, and the plan is tried again with more room or less. So the budget holds for any counter
 * and format, whatever the plan got wrong.
 */
#include "normalize/view/view.h"

#include <sys/param.h>

#include "normalize/view/blocks.h"
#include "normalize/view/cut.h"

#define TOKEN_BYTES_USUAL 3
#define TRIES_MAX 10

/* A text of more pages than this is searched rather than read, so its start is only a preview. */
#define PREVIEW_FROM_PAGES 4
#define PREVIEW_TOKENS 1000

/* What a compact view leaves out has to fit in a header. */
#define LEFT_OUT_UPSTREAM_MAX 1024

struct fitting {
    struct cutter cutter;
    size_t budget;
    struct view best, tried; /* the fullest view within the budget, and the latest other one */
    size_t best_size;        /* the bytes of the answer that `best` shows */
    bool is_preview, invalid;
};

/* The tokens that a plan with this much room produced. */
struct sample {
    double room, tokens;
};

bool view_format_find(struct span name, enum view_format *format)
{
    static const char *const names[] = {
        [VIEW_JSON] = "json", [VIEW_MARKDOWN] = "markdown", [VIEW_COMPACT] = "compact"};
    for (size_t i = 0; i < COUNT(names); i++) {
        if (span_is_nocase(name, names[i])) {
            *format = (enum view_format)i;
            return true;
        }
    }
    return false;
}

/* Whether a member of the upstream's metadata only measures the call, as our own figures do. */
static bool is_figure(struct span name, struct span value)
{
    static const char *const figures[] = {
        "format",      "endpoint",          "timestamp",      "execution_time", "execution_time_ms",
        "result_size", "result_size_bytes", "token_estimate", "token_breakdown"};
    for (size_t i = 0; i < COUNT(figures); i++)
        if (js_is(name, figures[i]))
            return true;
    return js_is(name, "is_truncated") && js_type(value) == JS_FALSE;
}

/* Anything but figures may be something to act on, such as the number of the next page. */
static bool leaves_out_upstream(const struct answer *answer, const struct render_options *options)
{
    if (options->format != VIEW_COMPACT || answer->upstream.n > LEFT_OUT_UPSTREAM_MAX)
        return false;
    for (struct js_walk w = js_members(answer->upstream); js_next(&w);)
        if (!is_figure(w.name, w.value))
            return false;
    return js_type(answer->upstream) == JS_OBJECT || js_type(answer->upstream) == JS_NULL;
}

static struct envelope envelope_of(const struct answer *answer,
                                   const struct render_options *options)
{
    return (struct envelope){
        .options = options,
        .code = answer->code,
        .format = answer->format,
        .result_size = answer->payload.n,
        .parts = {answer->payload, answer->upstream, answer->text, answer->blocks},
        .layout = answer->layout,
        .is_text = sends_text_as_blocks(options) && is_whole_text(answer),
    };
}

/* Returns the plan's tokens, and keeps its view if it is the best so far. */
static size_t try_plan(struct fitting *f, const struct plan *plan)
{
    struct envelope e;
    if (!cutter_cut(&f->cutter, plan, f->cutter.whole->options, &e)) {
        f->invalid = true;
        return SIZE_MAX;
    }
    struct view view = f->tried;
    envelope_write(&view, &e);
    if (f->cutter.page != NULL || !js_is_empty(e.omitted))
        view.payload_at = 0;
    bool better = view.tokens <= f->budget && envelope_size(&e) >= f->best_size;
    f->tried = better ? f->best : view;
    if (better) {
        f->best = view;
        f->best_size = envelope_size(&e);
    }
    return view.tokens;
}

static bool is_good_enough(const struct fitting *f)
{
    return f->invalid || !f->best.truncated || f->best.tokens >= f->budget - f->budget / 50;
}

/* Tokens grow about evenly with room, but in steps, so a guess stays away from earlier ones. */
static double next_room(struct sample least, struct sample under, struct sample over, double aim)
{
    if (over.tokens > 0) {
        double part = (aim - under.tokens) / (over.tokens - under.tokens);
        return under.room + (over.room - under.room) * (part < .1 ? .1 : part > .95 ? .95 : part);
    }
    if (under.room == 0)
        return (aim - least.tokens + 1) * TOKEN_BYTES_USUAL;
    double gained = under.tokens - least.tokens, wanted = aim - least.tokens;
    return under.room * (3 * gained < wanted ? 3 : wanted / gained);
}

/* Gives the plan as much room as the budget allows. False if even none is too much. */
static bool fill(struct fitting *f, struct plan plan)
{
    size_t tokens = try_plan(f, &plan);
    if (tokens > f->budget)
        return false;
    if (f->is_preview)
        f->budget = MIN(f->budget, tokens + PREVIEW_TOKENS);
    size_t aim = f->budget - f->budget / 100;
    struct sample least = {0, (double)tokens}, under = least, over = {0};
    for (int tries = 0; tries < TRIES_MAX && !is_good_enough(f); tries++) {
        double room = next_room(least, under, over, (double)aim);
        if (room > (double)f->budget * TOKEN_BYTES_MAX)
            break;
        plan.room = (size_t)room;
        tokens = try_plan(f, &plan);
        *(tokens <= f->budget ? &under : &over) = (struct sample){room, (double)tokens};
    }
    return true;
}

/*
 * Outlines get about a quarter of the budget, and the names of a wide object as much as there is.
 * Both give way where the budget is tight, so that they never raise the minimum.
 */
static bool fill_described(struct fitting *f, struct plan plan)
{
    size_t quarter = f->budget * TOKEN_BYTES_USUAL / 4, all = f->budget * TOKEN_BYTES_USUAL * 2;
    const struct description_room rooms[] = {
        {quarter, all}, {quarter / 4, all}, {quarter}, {quarter / 4}, {0}};
    for (size_t i = 0; i < COUNT(rooms); i++) {
        plan.descriptions = rooms[i];
        if (fill(f, plan))
            return true;
    }
    return false;
}

/* Tries plans in order, from the most readable to the smallest. */
static enum view_status fit(struct fitting *f, struct view *out)
{
    bool fits =
        fill_described(f, (struct plan){.members_room = 2 * TOKEN_BYTES_USUAL * f->budget}) ||
        fill_described(f, (struct plan){0}) || fill(f, (struct plan){.cut_all = true});
    if (fits && !f->invalid) {
        *out = f->best;
        f->best = (struct view){0};
        return VIEW_OK;
    }
    *out = (struct view){.minimum = f->tried.tokens};
    return f->invalid ? VIEW_BAD_PLACE : VIEW_BUDGET_TOO_SMALL;
}

static void fitting_free(struct fitting *f)
{
    cutter_free(&f->cutter);
    view_free(&f->best);
    view_free(&f->tried);
}

/* Writes the envelope uncut if it fits. One that is far too large is not even counted. */
static bool write_whole(struct view *out, const struct envelope *whole, size_t budget)
{
    *out = (struct view){0};
    if (envelope_size(whole) / TOKEN_BYTES_MAX > budget)
        return false;
    envelope_write(out, whole);
    if (out->tokens > budget)
        view_free(out);
    return out->tokens <= budget;
}

/* No limit is a budget that nothing reaches, and that can still be turned into bytes. */
static size_t budget_of(const struct render_options *options)
{
    const size_t most = SIZE_MAX / TOKEN_BYTES_MAX / 4;
    return options->max_tokens == 0 || options->max_tokens > most ? most : options->max_tokens;
}

static enum view_status refuse(struct view *out, const struct envelope *whole, size_t minimum)
{
    if (write_whole(out, whole, minimum))
        minimum = MAX(out->tokens, envelope_size(whole) / TOKEN_BYTES_MAX);
    view_free(out);
    *out = (struct view){.minimum = minimum};
    return VIEW_BUDGET_TOO_SMALL;
}

/* Over MCP, the text resources that follow the envelope share its budget. */
static bool write_uncut(struct view *out, const struct envelope *whole, struct span following)
{
    size_t budget = budget_of(whole->options);
    size_t resource_tokens = blocks_tokens(following, &whole->options->counter, budget);
    if (resource_tokens > budget || !write_whole(out, whole, budget - resource_tokens))
        return false;
    out->resource_tokens = resource_tokens;
    return true;
}

/*
 * Makes the text resources meta.content, where they can be cut. Their array is put after a copy of
 * the blocks, so that its positions differ from those in REST's meta.content, which has all blocks.
 */
static bool move_resources(struct envelope *whole, struct span blocks, struct buf *storage)
{
    buf_add(storage, blocks);
    blocks_add_text_resources(storage, blocks);
    if (storage->n == blocks.n)
        return false;
    whole->parts[PART_CONTENT] = span_after(buf_span(storage), blocks.n);
    whole->content_offset = blocks.n;
    return true;
}

static bool gets_preview(const struct answer *answer, const struct render_options *options)
{
    return options->text_as_blocks && answer->format != FORMAT_LINES &&
           answer->payload.n / PREVIEW_FROM_PAGES > budget_of(options) * TOKEN_BYTES_USUAL &&
           (is_whole_text(answer) || sole_string(answer->payload).n > 0);
}

static enum view_status write_cut(struct view *out, struct envelope *whole, bool is_preview)
{
    size_t budget = budget_of(whole->options), note_tokens = whole->options->note_tokens;
    struct fitting f = {{whole}, budget - MIN(note_tokens, budget), .is_preview = is_preview};
    struct envelope uncut = *whole;
    if (whole->layout.n / TOKEN_BYTES_USUAL > f.budget / 2) /* it cannot be cut */
        whole->layout = SPAN("null");
    size_t minimum = minimum_for_cuts(&f.cutter, f.budget) + note_tokens;
    enum view_status status = minimum > budget ? refuse(out, &uncut, minimum) : fit(&f, out);
    out->truncated |= status == VIEW_OK && whole->layout.p != uncut.layout.p;
    fitting_free(&f);
    return status;
}

/* The uncut envelope, with the parts that these options show. */
static struct envelope whole_of(const struct answer *answer, const struct render_options *options)
{
    struct envelope whole = envelope_of(answer, options);
    if (!options->with_blocks)
        whole.parts[PART_CONTENT] = SPAN_NONE;
    if (leaves_out_upstream(answer, options))
        whole.parts[PART_UPSTREAM] = SPAN_NONE;
    return whole;
}

/* An envelope with blocks holds a file in any case, so it stays where the upstream had it. A cut
 * one cannot do that, since its positions are in the stored answer. */
static bool write_with_files_in_place(struct view *out, struct answer answer,
                                      const struct render_options *options)
{
    struct buf storage = {0};
    bool is_written = blocks_restore_files(&answer, &storage);
    if (is_written) {
        struct envelope whole = whole_of(&answer, options);
        is_written = write_uncut(out, &whole, SPAN_NONE);
        out->payload_at = 0;
    }
    buf_free(&storage);
    return is_written;
}

enum view_status view_render(struct view *out, const struct answer *answer,
                             const struct render_options *options)
{
    struct envelope whole = whole_of(answer, options);
    struct span following = options->with_blocks ? SPAN_NONE : answer->blocks;
    if ((options->with_blocks && write_with_files_in_place(out, *answer, options)) ||
        write_uncut(out, &whole, following))
        return VIEW_OK;

    struct buf resources = {0};
    bool holds_resources = move_resources(&whole, following, &resources);
    enum view_status status = write_cut(out, &whole, gets_preview(answer, options));
    out->holds_resources = holds_resources;
    buf_free(&resources);
    return status;
}

enum view_status view_render_run(struct view *out, const struct answer *answer,
                                 struct span position, const struct render_options *options)
{
    struct envelope whole = envelope_of(answer, options);
    struct buf resources = {0};
    struct position page;
    *out = (struct view){0};
    bool is_valid = position_read(&page, position, whole.parts, &resources);
    struct fitting f = {.cutter = {.whole = &whole, .page = &page}, .budget = budget_of(options)};
    enum view_status status = is_valid ? fit(&f, out) : VIEW_BAD_PLACE;
    fitting_free(&f);
    buf_free(&resources);
    return status;
}

void view_write_left_out(struct buf *out, const struct view *view, const struct answer *answer,
                         const struct render_options *options)
{
    struct envelope whole = envelope_of(answer, options);
    struct buf members = {0};
    envelope_write_figures(&members, &whole, view);
    if (leaves_out_upstream(answer, options))
        js_add_member(&members, part_name(PART_UPSTREAM), answer->upstream);
    buf_add_char(out, '{');
    js_add_ascii(out, buf_span(&members));
    buf_add_char(out, '}');
    buf_free(&members);
}
