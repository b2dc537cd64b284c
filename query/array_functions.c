/* The functions over arrays and objects. */
#include "query/compare.h"
#include "query/functions.h"

/* What an element is ordered by: itself, or for sort_by() and its like, the &expression's value.
 * The keys must be all numbers or all strings, so `first` is the key of element 0. */
static struct value key_of(struct evaluation *e, struct call_arguments a, struct value element,
                           size_t index, const struct value *first)
{
    struct value key = a.count > 1 ? evaluate_reference(e, a.at[1], element) : element;
    if (index > 0 ? key.type != first->type : key.type != JS_NUMBER && key.type != JS_STRING)
        evaluation_fail(e, QUERY_INVALID_TYPE,
                        "%s() takes all numbers or all strings, but element %zu %s %s", a.function,
                        index, a.count > 1 ? "gives" : "is", value_type_phrase(key.type));
    return key;
}

static struct value extreme(struct evaluation *e, struct call_arguments a, int direction)
{
    struct value best = VALUE_NULL, best_key = VALUE_NULL;
    size_t index = 0;
    for (struct items i = value_items(a.at[0]); items_next(e, &i); index++) {
        struct value key = key_of(e, a, i.value, index, &best_key);
        if (evaluation_failed(e))
            break;
        int order = index > 0 ? compare_order(e, key, best_key) : direction;
        if (direction > 0 ? order > 0 : order < 0) {
            best = i.value;
            best_key = key;
        }
    }
    return best;
}

struct value builtin_max(struct evaluation *e, struct call_arguments a)
{
    return extreme(e, a, 1);
}

struct value builtin_min(struct evaluation *e, struct call_arguments a)
{
    return extreme(e, a, -1);
}

struct value builtin_sort(struct evaluation *e, struct call_arguments a)
{
    struct value array = value_expand(e, a.at[0]);
    struct value *items = evaluation_alloc(e, array.n * sizeof *items); /* first, their keys */
    if (items == NULL)
        return VALUE_NULL;
    for (size_t i = 0; i < array.n; i++)
        items[i] = key_of(e, a, array.items[i], i, items);
    const struct sort_key *sorted = compare_sort(e, items, array.n, 1);
    if (sorted == NULL)
        return VALUE_NULL;
    for (size_t i = 0; i < array.n; i++)
        items[i] = array.items[sorted[i].index];
    array.items = items;
    return array;
}

struct value builtin_map(struct evaluation *e, struct call_arguments a)
{
    struct buf results = {0};
    for (struct items i = value_items(a.at[1]); items_next(e, &i);)
        value_append(e, &results, evaluate_reference(e, a.at[0], i.value));
    return value_take_items(e, &results, JS_ARRAY);
}

struct value builtin_zip(struct evaluation *e, struct call_arguments a)
{
    struct items *arrays = evaluation_alloc(e, a.count * sizeof *arrays);
    if (arrays == NULL)
        return VALUE_NULL;
    for (size_t i = 0; i < a.count; i++)
        arrays[i] = value_items(a.at[i]);
    struct buf rows = {0};
    for (;;) {
        struct buf row = {0};
        for (size_t i = 0; i < a.count && items_next(e, &arrays[i]); i++)
            value_append(e, &row, arrays[i].value);
        struct value taken = value_take_items(e, &row, JS_ARRAY);
        if (taken.n < a.count)
            return value_take_items(e, &rows, JS_ARRAY);
        value_append(e, &rows, taken);
    }
}

struct value builtin_keys(struct evaluation *e, struct call_arguments a)
{
    struct buf names = {0};
    for (struct items i = value_items(a.at[0]); items_next(e, &i);)
        value_append(e, &names, i.name);
    return value_take_items(e, &names, JS_ARRAY);
}

struct value builtin_values(struct evaluation *e, struct call_arguments a)
{
    struct buf values = {0};
    for (struct items i = value_items(a.at[0]); items_next(e, &i);)
        value_append(e, &values, i.value);
    return value_take_items(e, &values, JS_ARRAY);
}

struct value builtin_items(struct evaluation *e, struct call_arguments a)
{
    struct value object = value_expand(e, a.at[0]);
    struct buf pairs = {0};
    for (size_t i = 0; i < object.n && evaluation_spend(e, 1); i += 2) {
        struct value pair = {.items = object.items + i, .n = 2, .type = JS_ARRAY, .built = true};
        value_append(e, &pairs, pair);
    }
    return value_take_items(e, &pairs, JS_ARRAY);
}

static void add_member(struct evaluation *e, struct buf *members, struct value name,
                       struct value value)
{
    value_append(e, members, name);
    value_append(e, members, value);
}

struct value builtin_from_items(struct evaluation *e, struct call_arguments a)
{
    struct buf members = {0};
    size_t index = 0;
    for (struct items i = value_items(a.at[0]); items_next(e, &i); index++) {
        struct value pair = i.value.type == JS_ARRAY ? value_expand(e, i.value) : VALUE_NULL;
        if (pair.type == JS_ARRAY && pair.n == 2 && pair.items[0].type == JS_STRING)
            add_member(e, &members, pair.items[0], pair.items[1]);
        else
            evaluation_fail(e, QUERY_INVALID_TYPE,
                            "from_items() takes pairs of a string and a value, but element %zu "
                            "is not one",
                            index);
    }
    return compare_merge_names(e, value_take_items(e, &members, JS_OBJECT), REPEATED_KEEP_LAST);
}

struct value builtin_merge(struct evaluation *e, struct call_arguments a)
{
    struct buf members = {0};
    for (size_t k = 0; k < a.count; k++)
        for (struct items i = value_items(a.at[k]); items_next(e, &i);)
            add_member(e, &members, i.name, i.value);
    return compare_merge_names(e, value_take_items(e, &members, JS_OBJECT), REPEATED_KEEP_LAST);
}

struct value builtin_group_by(struct evaluation *e, struct call_arguments a)
{
    struct buf members = {0};
    size_t index = 0;
    for (struct items i = value_items(a.at[0]); items_next(e, &i); index++) {
        if (i.value.type != JS_OBJECT)
            evaluation_fail(e, QUERY_INVALID_TYPE,
                            "group_by() takes objects, but element %zu is %s", index,
                            value_type_phrase(i.value.type));
        struct value key = evaluate_reference(e, a.at[1], i.value);
        if (key.type == JS_STRING)
            add_member(e, &members, key, i.value);
        else if (key.type != JS_NULL)
            evaluation_fail(e, QUERY_INVALID_TYPE,
                            "group_by() groups by strings, but element %zu gives %s (convert it "
                            "with to_string())",
                            index, value_type_phrase(key.type));
    }
    return compare_merge_names(e, value_take_items(e, &members, JS_OBJECT), REPEATED_COLLECT);
}
