#include "normalize/view/seek.h"

#include <inttypes.h>
#include <sys/param.h>

#include "normalize/view/position.h"
#include "normalize/view/reader.h"

/* The innermost value that has `at` within its quotes or brackets. */
static struct span enclosing(struct span value, const char *at)
{
    for (struct js_walk w = js_items(value); js_next(&w) && w.value.p < at;) {
        if (at < w.value.p + w.value.n) {
            value = w.value;
            w = js_items(value);
        }
    }
    return value;
}

static const char *item_at(struct span value, size_t index)
{
    const char *at = value.p + 1;
    for (struct js_walk w = js_items(value); index > 0 && js_next(&w); index--)
        at = w.at + strlen(",");
    return at;
}

/* Moves `to` from the start of its string to the place that is sought, or else to `from`. */
static void seek_character(struct position *to, struct span part, const struct seek *seek,
                           size_t from)
{
    size_t index = 0;
    for (to->line = 1; seek->has_offset ? index < seek->offset
                       : seek->line > 0 ? to->line < seek->line
                                        : to->offset < from;
         index++) {
        size_t length = js_character_size(part.p + to->offset, part.p + part.n);
        if (length == 0)
            break;
        to->line += is_line_feed(part.p + to->offset, length);
        to->offset += length;
    }
    to->count -= index;
}

static bool seek_within(struct position *position, struct span part, struct span root,
                        const struct seek *seek, struct buf *why)
{
    struct span value = enclosing(root, part.p + position->offset);
    bool wants_lines = seek->line > 0 || seek->lines > 0;
    if (wants_lines && js_type(value) != JS_STRING)
        value = sole_string(value);
    if (value.n == 0) {
        buf_add_string(why, "\"line\" and \"lines\" need the cursor of a text; use \"offset\" for "
                            "an array or an object");
        return false;
    }
    struct extent all = reader_measure(&(struct reader){.end = part.p + part.n}, value);
    size_t lines = MAX(all.lines, all.count > 0), from = position->offset;
    if (seek->line > lines) {
        buf_printf(why, "line %" PRIu64 " is past the end: this text has %zu", seek->line, lines);
        return false;
    }
    if (seek->offset >= all.count) {
        buf_printf(why,
                   "offset %" PRIu64 " is past the end: it counts from 0, and this value has %zu "
                   "elements, members or characters",
                   seek->offset, all.count);
        return false;
    }
    *position = (struct position){
        position->part, js_type(value),     (size_t)(value.p + 1 - part.p),
        all.count,      .lines = all.lines, .line_limit = MIN(seek->lines, lines)};
    if (position->type == JS_STRING) {
        seek_character(position, part, seek, from);
    } else {
        position->offset = (size_t)(item_at(value, seek->offset) - part.p);
        position->count -= seek->offset;
    }
    return true;
}

bool seek_position(struct buf *out, const struct answer *answer, struct span position,
                   const struct seek *seek, struct buf *why)
{
    struct span parts[PART_COUNT] = {answer->payload, answer->upstream, answer->text,
                                     answer->blocks};
    struct buf resources = {0};
    struct position at = {PART_PAYLOAD};
    bool is_found = position.n == 0 || position_read(&at, position, parts, &resources);
    struct span part = parts[at.part];
    struct span root = span_after(part, resources.n > 0 ? answer->blocks.n : 0);
    if (!is_found)
        buf_add_string(why, "the cursor names no place in this answer");
    is_found = is_found && seek_within(&at, part, root, seek, why);
    if (is_found)
        position_write(out, &at);
    buf_free(&resources);
    return is_found;
}
