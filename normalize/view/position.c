/* A position is a few varints, because every byte of a cursor costs a model about one token. */
#include "normalize/view/position.h"

#include "normalize/view/blocks.h"

static const enum js_type types[] = {JS_STRING, JS_ARRAY, JS_OBJECT};

static void add_varint(struct buf *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buf_add_char(out, (char)(number | 0x80));
    buf_add_char(out, (char)number);
}

static bool read_varint(struct span *bytes, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; bytes->n > 0 && shift < 63; shift += 7) {
        unsigned char byte = (unsigned char)bytes->p[0];
        *bytes = span_after(*bytes, 1);
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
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
    uint64_t packed, count, line = 0, lines = 0, limit = 0;
    if (!read_varint(&bytes, &packed) || !read_varint(&bytes, &count) ||
        (bytes.n > 0 && !(read_varint(&bytes, &line) && read_varint(&bytes, &lines))) ||
        (bytes.n > 0 && !read_varint(&bytes, &limit)) || bytes.n > 0)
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
