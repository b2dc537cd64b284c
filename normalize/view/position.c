/* A position is a few varints, because every byte of a cursor costs a model about one token. */
#include "normalize/view/position.h"

#include "cache/codec.h"
#include "normalize/view/blocks.h"

static const enum js_type types[] = {JS_STRING, JS_ARRAY, JS_OBJECT};

static void add_varint(struct buf *out, uint64_t number)
{
    char *start = buf_room(out, VARINT_MAX);
    out->n += (size_t)(encode_varint(start, number) - start);
}

struct span sole_string(struct span object)
{
    struct js_walk w = js_members(object);
    return js_next(&w) && js_type(w.value) == JS_STRING && w.at == w.end ? w.value : SPAN_NONE;
}

void position_write(struct buf *out, const struct position *position)
{
    uint64_t type = (position->type == JS_ARRAY) + 2 * (position->type == JS_OBJECT);
    add_varint(out,
               ((uint64_t)position->offset * PART_COUNT + position->part) * COUNT(types) + type);
    add_varint(out, position->count);
    if (position->lines > 0) {
        add_varint(out, position->line);
        add_varint(out, position->lines);
        if (position->line_limit > 0)
            add_varint(out, position->line_limit);
    }
}

bool position_read(struct position *position, struct span bytes, struct span parts[PART_COUNT],
                   struct buf *storage)
{
    struct decoder in = {bytes};
    uint64_t packed = decode_varint(&in), count = decode_varint(&in);
    bool has_lines = in.rest.n > 0;
    uint64_t line = has_lines ? decode_varint(&in) : 0, lines = has_lines ? decode_varint(&in) : 0;
    uint64_t limit = in.rest.n > 0 ? decode_varint(&in) : 0;
    if (in.failed || in.rest.n > 0)
        return false;
    enum js_type type = types[packed % COUNT(types)];
    enum part part = (enum part)(packed / COUNT(types) % PART_COUNT);
    uint64_t offset = packed / COUNT(types) / PART_COUNT;
    if (part == PART_CONTENT && offset >= parts[part].n) {
        buf_add(storage, parts[part]);
        blocks_add_text_resources(storage, parts[part]);
        parts[part] = buf_span(storage);
    }
    if (offset == 0 || offset >= parts[part].n || count == 0 || count > parts[part].n - offset)
        return false;
    *position = (struct position){part, type, offset, count, line, lines, limit};
    return true;
}
