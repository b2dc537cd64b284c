#include "normalize/view/seek.h"

#include "normalize/view/position.h"
#include "normalize/view/reader.h"

static struct js_walk walk_of(struct span value)
{
    return js_type(value) == JS_OBJECT ? js_members(value) : js_elements(value);
}

/* The innermost value that has `at` within its quotes or brackets. */
static struct span enclosing(struct span value, const char *at)
{
    for (struct js_walk w = walk_of(value); js_next(&w) && w.value.p < at;) {
        if (at < w.value.p + w.value.n) {
            value = w.value;
            w = walk_of(value);
        }
    }
    return value;
}

static const char *item_at(const struct reader *reader, struct span value, size_t index)
{
    const char *at = value.p + 1;
    if (js_type(value) == JS_STRING) {
        while (index-- > 0)
            at += reader_character(reader, at);
        return at;
    }
    for (struct js_walk w = walk_of(value); index > 0 && js_next(&w); index--)
        at = w.at + strlen(",");
    return at;
}

static bool seek_within(struct buf *out, struct span part, struct span root, struct position from,
                        uint64_t index, size_t *total)
{
    struct span value = enclosing(root, part.p + from.offset);
    struct reader reader = {.end = part.p + part.n};
    *total = reader_count(&reader, value);
    if (index >= *total)
        return false;
    size_t offset = (size_t)(item_at(&reader, value, index) - part.p);
    position_write(out, &(struct position){from.part, js_type(value), offset, *total - index});
    return true;
}

bool seek_position(struct buf *out, const struct answer *answer, struct span position,
                   uint64_t index, size_t *total)
{
    struct span parts[PART_COUNT] = {answer->payload, answer->upstream, answer->text,
                                     answer->blocks};
    struct buf resources = {0};
    struct position from = {PART_PAYLOAD};
    *total = 0;
    bool is_found = position.n == 0 || position_read(&from, position, parts, &resources);
    struct span part = parts[from.part];
    struct span root = span_after(part, resources.n > 0 ? answer->blocks.n : 0);
    is_found = is_found && seek_within(out, part, root, from, index, total);
    buf_free(&resources);
    return is_found;
}
