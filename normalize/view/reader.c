#include "normalize/view/reader.h"

#define LARGE 1024

static struct extent *slot_of(struct reader *r, const char *start)
{
    return &r->large[(size_t)(r->end - start) % COUNT(r->large)];
}

static void remember(struct reader *r, struct extent extent)
{
    struct extent *slot = slot_of(r, extent.value.p);
    if (extent.value.n >= LARGE && extent.value.n >= slot->value.n)
        *slot = extent;
}

/* Reads a value, and the `separator` after it if that is there. */
static struct span read_value(struct reader *r, const char **at, char separator)
{
    struct span value = slot_of(r, *at)->value;
    if (value.p != *at) {
        value = js_scan(span_between(*at, r->end), JS_ANY_DEPTH, NULL).value;
        remember(r, (struct extent){value});
    }
    if (value.n > 0) {
        *at = value.p + value.n;
        *at += *at < r->end && **at == separator;
    }
    return value;
}

bool reader_at_end(const struct reader *r, enum js_type type, const char *at)
{
    return at < r->end && *at == (type == JS_STRING ? '"' : type == JS_ARRAY ? ']' : '}');
}

bool reader_next(struct reader *r, enum js_type type, const char **at, struct item *item)
{
    if (reader_at_end(r, type, *at))
        return false;
    item->name = type == JS_OBJECT ? read_value(r, at, ':') : SPAN_NONE;
    item->value = read_value(r, at, ',');
    r->invalid |= item->value.n == 0 || (type == JS_OBJECT && js_type(item->name) != JS_STRING);
    return !r->invalid;
}

struct extent reader_measure(struct reader *r, struct span value)
{
    const struct extent *slot = slot_of(r, value.p);
    if (slot->value.p == value.p && slot->count > 0)
        return *slot;
    struct extent extent = {value};
    if (js_type(value) == JS_STRING) {
        size_t length;
        for (const char *at = value.p + 1; (length = js_character_size(at, r->end)) > 0;
             at += length) {
            extent.count++;
            extent.lines += is_line_feed(at, length) && at[length] != '"';
        }
        extent.lines += extent.lines > 0;
    } else {
        for (struct js_walk w = js_items(value); js_next(&w);)
            extent.count++;
    }
    remember(r, extent);
    return extent;
}
