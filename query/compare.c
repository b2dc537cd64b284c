#include "query/compare.h"

#include <sys/param.h>

#include "query/number.h"

/* UTF-8 sorts bytewise in the order of its code points. */
static int text_compare(struct span a, struct span b)
{
    int order = a.n > 0 && b.n > 0 ? memcmp(a.p, b.p, MIN(a.n, b.n)) : 0;
    return order != 0 ? order : (a.n > b.n) - (a.n < b.n);
}

int compare_order(struct evaluation *e, struct value a, struct value b)
{
    if (a.type == JS_NUMBER)
        return evaluation_spend(e, 1 + ((size_t)a.n + b.n) / 8)
                   ? number_compare(e, value_json(a), value_json(b))
                   : 0;
    struct allocated before = e->allocated;
    struct span first = value_text(e, a);
    int order = text_compare(first, value_text(e, b));
    evaluation_rewind(e, &before);
    return order;
}

static struct span key_span(const struct sort_key *key)
{
    return (struct span){key->bytes, key->n};
}

struct sorting {
    struct evaluation *e;
    bool numbers;
};

/* qsort_r() cannot be stopped, so after an error the rest of its comparisons cost nothing. */
static int by_key(const void *left, const void *right, void *context)
{
    const struct sorting *s = context;
    const struct sort_key *a = left, *b = right;
    if (a->rank != b->rank && evaluation_spend(s->e, 1))
        return a->rank < b->rank ? -1 : 1;
    int order = 0;
    if (evaluation_spend(s->e, 1 + MIN(a->n, b->n) / 128))
        order = text_compare(key_span(a), key_span(b));
    if (s->numbers && order != 0 && evaluation_read(s->e, (size_t)a->n + b->n))
        order = number_compare(s->e, key_span(a), key_span(b));
    return order != 0 ? order : (a->index > b->index) - (a->index < b->index);
}

const struct sort_key *compare_sort(struct evaluation *e, const struct value *values, size_t count,
                                    size_t stride)
{
    struct sort_key *keys = evaluation_alloc(e, count * sizeof *keys);
    if (keys == NULL || count == 0)
        return keys;
    struct sorting sorting = {e, values[0].type == JS_NUMBER};
    for (size_t i = 0; i < count; i++) {
        struct value value = values[i * stride];
        struct span key = sorting.numbers ? value_json(value) : value_text(e, value);
        keys[i] = (struct sort_key){key.p, (uint32_t)key.n, (uint32_t)i};
        if (sorting.numbers && evaluation_read(e, key.n))
            keys[i].rank = number_rank(e, key);
    }
    qsort_r(keys, count, sizeof *keys, by_key, &sorting);
    return evaluation_failed(e) ? NULL : keys;
}

/* How many keys from `start` on are the same string. */
static size_t run_length(const struct sort_key *keys, size_t start, size_t count)
{
    size_t end = start + 1;
    while (end < count && span_equal(key_span(&keys[start]), key_span(&keys[end])))
        end++;
    return end - start;
}

static struct value merged_value(struct evaluation *e, struct value object,
                                 const struct sort_key *run, size_t length, enum repeated repeated)
{
    if (repeated == REPEATED_KEEP_LAST)
        return object.items[2 * run[length - 1].index + 1];
    struct buf values = {0};
    for (size_t i = 0; i < length; i++)
        value_append(e, &values, object.items[2 * run[i].index + 1]);
    return value_take_items(e, &values, JS_ARRAY);
}

struct value compare_merge_names(struct evaluation *e, struct value object, enum repeated repeated)
{
    object = value_expand(e, object);
    size_t count = object.n / 2;
    const struct sort_key *keys = compare_sort(e, object.items, count, 2);
    /* For the member where a name first came, its place among the keys. */
    uint32_t *starts = evaluation_alloc(e, count * sizeof *starts);
    if (keys == NULL || starts == NULL)
        return VALUE_NULL;
    memset(starts, 0xff, count * sizeof *starts);
    for (size_t at = 0; at < count; at += run_length(keys, at, count))
        starts[keys[at].index] = (uint32_t)at;

    struct buf members = {0};
    for (size_t i = 0; i < count; i++) {
        if (starts[i] == UINT32_MAX)
            continue;
        size_t length = run_length(keys, starts[i], count);
        value_append(e, &members, object.items[2 * i]);
        value_append(e, &members, merged_value(e, object, keys + starts[i], length, repeated));
    }
    return value_take_items(e, &members, JS_OBJECT);
}

static bool arrays_equal(struct evaluation *e, struct value a, struct value b)
{
    for (struct items x = value_items(a), y = value_items(b);;) {
        bool more = items_next(e, &x);
        if (more != items_next(e, &y))
            return false;
        if (!more)
            return true;
        if (!compare_equal(e, x.value, y.value))
            return false;
    }
}

static bool objects_equal(struct evaluation *e, struct value a, struct value b)
{
    a = value_expand(e, a);
    b = value_expand(e, b);
    size_t a_count = a.n / 2, b_count = b.n / 2, i = 0, j = 0;
    const struct sort_key *x = compare_sort(e, a.items, a_count, 2);
    const struct sort_key *y = compare_sort(e, b.items, b_count, 2);
    while (x != NULL && y != NULL && i < a_count && j < b_count) {
        i += run_length(x, i, a_count);
        j += run_length(y, j, b_count);
        const struct sort_key *left = &x[i - 1], *right = &y[j - 1];
        if (!span_equal(key_span(left), key_span(right)) ||
            !compare_equal(e, a.items[2 * left->index + 1], b.items[2 * right->index + 1]))
            return false;
    }
    return i == a_count && j == b_count;
}

bool compare_equal(struct evaluation *e, struct value a, struct value b)
{
    if (a.type != b.type || !evaluation_spend(e, 1))
        return false;
    if (a.type == JS_NUMBER || a.type == JS_STRING)
        return compare_order(e, a, b) == 0;
    if (a.type == JS_ARRAY)
        return arrays_equal(e, a, b);
    if (a.type != JS_OBJECT)
        return true;
    struct allocated before = e->allocated;
    bool equal = objects_equal(e, a, b);
    evaluation_rewind(e, &before);
    return equal;
}
