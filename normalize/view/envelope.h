/* The contents of one view, before they are serialized. Private to this folder. */
#pragma once

#include "normalize/answer.h"
#include "normalize/view/position.h"
#include "normalize/view/render.h"

struct envelope {
    const struct render_options *options;
    int code;
    enum answer_format format;
    size_t result_size;
    struct span parts[PART_COUNT]; /* compact JSON, or absent */
    struct span layout;
    struct span lines;     /* meta.lines, in the last page of a string; or absent */
    bool is_text;          /* the answer is text, which may follow the envelope as blocks */
    size_t content_offset; /* added to positions in PART_CONTENT: see move_resources() in view.c */
    struct span omitted;   /* the array of cuts in the payload; absent if nothing was tried */
    struct span omitted_meta; /* the same for the other parts, with paths into `meta` */
};

static inline bool envelope_is_cut(const struct envelope *e)
{
    return !js_is_empty(e->omitted) || !js_is_empty(e->omitted_meta);
}

/* The name of a part within `meta`. */
const char *part_name(enum part part);

static inline bool sends_text_as_blocks(const struct render_options *options)
{
    return options->text_as_blocks && options->format == VIEW_COMPACT;
}

/* Whether an answer is a text that was kept whole, several of them, or the result of grep. */
bool is_whole_text(const struct answer *answer);

/* The bytes of all parts. */
size_t envelope_size(const struct envelope *e);

/* Replaces what `out` held with the envelope, in the format that its options ask for. */
void envelope_write(struct view *out, const struct envelope *e);

/* Appends the members that every full `meta` has: the format, times, sizes and token counts. */
void envelope_write_figures(struct buf *out, const struct envelope *e, const struct view *view);
