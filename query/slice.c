#include "query/slice.h"

#include <sys/param.h>

/* The indexes that a slice takes, in rising order, since spans can only be walked forward. */
struct range {
    int64_t first, last, stride;
    bool backward;
};

static int64_t bound(int64_t given, int64_t absent, int64_t length, bool backward)
{
    if (given == SLICE_ABSENT)
        return absent;
    return given < 0 ? MAX(given + length, -(int64_t)backward) : MIN(given, length - backward);
}

static struct range range_of(const int64_t slice[SLICE_PARTS], int64_t length)
{
    int64_t step = slice[SLICE_STEP] == SLICE_ABSENT ? 1 : slice[SLICE_STEP];
    bool backward = step < 0;
    int64_t start = bound(slice[SLICE_START], backward ? length - 1 : 0, length, backward);
    int64_t stop = bound(slice[SLICE_STOP], backward ? -1 : length, length, backward);
    if (!backward)
        return (struct range){start, stop - 1, step, false};
    if (start <= stop)
        return (struct range){0, -1, 1, true};
    return (struct range){start - (start - stop - 1) / -step * -step, start, -step, true};
}

static bool range_has(const struct range *range, int64_t index)
{
    return index >= range->first && (index - range->first) % range->stride == 0;
}

static bool counts_from_end(const int64_t slice[SLICE_PARTS])
{
    for (size_t i = 0; i < SLICE_PARTS; i++)
        if (slice[i] < 0 && slice[i] != SLICE_ABSENT)
            return true;
    return false;
}

struct value slice_array(struct evaluation *e, struct value array, const int64_t slice[SLICE_PARTS])
{
    size_t length = counts_from_end(slice) ? value_count(e, array) : UINT32_MAX;
    struct range range = range_of(slice, (int64_t)length);
    struct buf taken = {0};
    struct items i = value_items(array);
    for (int64_t index = 0; index <= range.last && items_next(e, &i); index++)
        if (range_has(&range, index))
            value_append(e, &taken, i.value);

    struct value *items = (struct value *)taken.p;
    for (size_t low = 0, high = taken.n / sizeof *items; range.backward && low + 1 < high;) {
        struct value swapped = items[low];
        items[low++] = items[--high];
        items[high] = swapped;
    }
    return value_take_items(e, &taken, JS_ARRAY);
}

struct value slice_string(struct evaluation *e, struct value string,
                          const int64_t slice[SLICE_PARTS])
{
    struct span text = value_text(e, string);
    struct range range = range_of(slice, (int64_t)text_length(text));
    if (range.last < range.first)
        return value_of_text(SPAN(""));
    text.n = text_offset(text, (size_t)range.last + 1);
    if (!evaluation_spend(e, text.n / 4) || (range.stride == 1 && !range.backward))
        return value_of_text(span_after(text, text_offset(text, (size_t)range.first)));

    char *room = evaluation_alloc(e, text.n);
    if (room == NULL)
        return VALUE_NULL;
    size_t size = text.n, used = 0;
    for (int64_t index = 0; text.n > 0; index++) {
        size_t length = text_first_length(text);
        if (range_has(&range, index)) {
            memcpy(range.backward ? room + size - used - length : room + used, text.p, length);
            used += length;
        }
        text = span_after(text, length);
    }
    return value_of_text((struct span){range.backward ? room + size - used : room, used});
}
