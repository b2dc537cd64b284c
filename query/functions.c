#include "query/functions.h"

#include "query/arithmetic.h"
#include "query/compare.h"
#include "query/slice.h"

static struct value builtin_abs(struct evaluation *e, struct call_arguments a)
{
    return a.at[0].bytes[0] == '-' ? arithmetic_negate(e, a.at[0]) : a.at[0];
}

static struct value builtin_sum(struct evaluation *e, struct call_arguments a)
{
    return arithmetic_sum(e, a.at[0], a.function);
}

static struct value builtin_avg(struct evaluation *e, struct call_arguments a)
{
    size_t count = value_count(e, a.at[0]);
    if (count == 0)
        return VALUE_NULL;
    struct value sum = builtin_sum(e, a);
    return arithmetic_apply(e, OP_DIVIDE, sum, value_of_count(e, count));
}

static struct value builtin_floor(struct evaluation *e, struct call_arguments a)
{
    return arithmetic_apply(e, OP_FLOOR_DIVIDE, a.at[0], value_of_json(SPAN("1")));
}

static struct value builtin_ceil(struct evaluation *e, struct call_arguments a)
{
    struct value minus_one = value_of_json(SPAN("-1"));
    return arithmetic_negate(e, arithmetic_apply(e, OP_FLOOR_DIVIDE, a.at[0], minus_one));
}

static struct value builtin_contains(struct evaluation *e, struct call_arguments a)
{
    if (a.at[0].type == JS_STRING) {
        if (a.at[1].type != JS_STRING)
            return value_of_bool(false);
        struct span text = value_text(e, a.at[0]), part = value_text(e, a.at[1]);
        return value_of_bool(memmem(text.p, text.n, part.p, part.n) != NULL);
    }
    for (struct items i = value_items(a.at[0]); items_next(e, &i);)
        if (compare_equal(e, i.value, a.at[1]))
            return value_of_bool(true);
    return value_of_bool(false);
}

static struct value builtin_length(struct evaluation *e, struct call_arguments a)
{
    return value_of_count(e, a.at[0].type == JS_STRING ? text_length(value_text(e, a.at[0]))
                                                       : value_count(e, a.at[0]));
}

static struct value builtin_not_null(struct evaluation *e, struct call_arguments a)
{
    (void)e;
    for (size_t i = 0; i < a.count; i++)
        if (a.at[i].type != JS_NULL)
            return a.at[i];
    return VALUE_NULL;
}

static struct value builtin_reverse(struct evaluation *e, struct call_arguments a)
{
    static const int64_t backward[SLICE_PARTS] = {SLICE_ABSENT, SLICE_ABSENT, -1};
    return a.at[0].type == JS_STRING ? slice_string(e, a.at[0], backward)
                                     : slice_array(e, a.at[0], backward);
}

static struct value builtin_to_array(struct evaluation *e, struct call_arguments a)
{
    (void)e;
    if (a.at[0].type == JS_ARRAY)
        return a.at[0];
    return (struct value){.items = a.at, .n = 1, .type = JS_ARRAY, .built = true};
}

static struct value builtin_to_number(struct evaluation *e, struct call_arguments a)
{
    if (a.at[0].type != JS_STRING)
        return a.at[0].type == JS_NUMBER ? a.at[0] : VALUE_NULL;
    struct span json = js_parse(value_text(e, a.at[0]), JS_STRICT, NULL).value;
    return js_type(json) == JS_NUMBER ? value_of_json(json) : VALUE_NULL;
}

static struct value builtin_to_string(struct evaluation *e, struct call_arguments a)
{
    if (a.at[0].type == JS_STRING)
        return a.at[0];
    struct buf json = {0};
    value_write(e, &json, a.at[0]);
    evaluation_reserve(e, json.n);
    return value_take_text(e, &json);
}

static struct value builtin_from_json(struct evaluation *e, struct call_arguments a)
{
    struct span text = value_text(e, a.at[0]);
    struct buf json = {0};
    bool is_lines;
    if (!evaluation_read(e, text.n))
        return VALUE_NULL;
    struct js_scan scan = js_parse_file(text, &json, &is_lines);
    if (scan.error == JS_TOO_DEEP)
        evaluation_fail(e, QUERY_LIMIT, "the text is nested deeper than %d", JS_DEPTH_MAX);
    else if (scan.error != JS_OK)
        evaluation_fail(e, QUERY_INVALID_VALUE,
                        "from_json() needs JSON or JSON Lines, and this text is neither, at "
                        "offset %zu",
                        text_length((struct span){text.p, scan.stop}));
    struct span value = buf_span(&json);
    bool is_kept = !evaluation_failed(e) && evaluation_reserve(e, json.n);
    value.p = evaluation_keep(e, &json);
    return is_kept ? value_of_json(value) : VALUE_NULL;
}

static struct value builtin_type(struct evaluation *e, struct call_arguments a)
{
    (void)e;
    return value_of_text(span_of(value_type_name(a.at[0].type)));
}

enum {
    EXPRESSION = TYPE_BIT(JS_NONE),
    NUMBER = TYPE_BIT(JS_NUMBER),
    STRING = TYPE_BIT(JS_STRING),
    ARRAY = TYPE_BIT(JS_ARRAY),
    OBJECT = TYPE_BIT(JS_OBJECT),
    ANY = UINT8_MAX & ~EXPRESSION,
};

static const struct function functions[] = {
    {"abs", builtin_abs, 1, 1, {NUMBER}},
    {"avg", builtin_avg, 1, 1, {ARRAY}},
    {"ceil", builtin_ceil, 1, 1, {NUMBER}},
    {"contains", builtin_contains, 2, 2, {ARRAY | STRING, ANY}},
    {"ends_with", builtin_ends_with, 2, 2, {STRING, STRING}},
    {"find_first", builtin_find_first, 2, 4, {STRING, STRING, NUMBER, NUMBER}},
    {"find_last", builtin_find_last, 2, 4, {STRING, STRING, NUMBER, NUMBER}},
    {"floor", builtin_floor, 1, 1, {NUMBER}},
    {"from_items", builtin_from_items, 1, 1, {ARRAY}},
    {"from_json", builtin_from_json, 1, 1, {STRING}},
    {"group_by", builtin_group_by, 2, 2, {ARRAY, EXPRESSION}},
    {"items", builtin_items, 1, 1, {OBJECT}},
    {"join", builtin_join, 2, 2, {STRING, ARRAY}},
    {"keys", builtin_keys, 1, 1, {OBJECT}},
    {"length", builtin_length, 1, 1, {STRING | ARRAY | OBJECT}},
    {"lower", builtin_lower, 1, 1, {STRING}},
    {"map", builtin_map, 2, 2, {EXPRESSION, ARRAY}},
    {"max", builtin_max, 1, 1, {ARRAY}},
    {"max_by", builtin_max, 2, 2, {ARRAY, EXPRESSION}},
    {"merge", builtin_merge, 1, ANY_NUMBER_OF, {OBJECT}},
    {"min", builtin_min, 1, 1, {ARRAY}},
    {"min_by", builtin_min, 2, 2, {ARRAY, EXPRESSION}},
    {"not_null", builtin_not_null, 1, ANY_NUMBER_OF, {ANY}},
    {"pad_left", builtin_pad_left, 2, 3, {STRING, NUMBER, STRING}},
    {"pad_right", builtin_pad_right, 2, 3, {STRING, NUMBER, STRING}},
    {"replace", builtin_replace, 3, 4, {STRING, STRING, STRING, NUMBER}},
    {"reverse", builtin_reverse, 1, 1, {STRING | ARRAY}},
    {"sort", builtin_sort, 1, 1, {ARRAY}},
    {"sort_by", builtin_sort, 2, 2, {ARRAY, EXPRESSION}},
    {"split", builtin_split, 2, 3, {STRING, STRING, NUMBER}},
    {"starts_with", builtin_starts_with, 2, 2, {STRING, STRING}},
    {"sum", builtin_sum, 1, 1, {ARRAY}},
    {"to_array", builtin_to_array, 1, 1, {ANY}},
    {"to_number", builtin_to_number, 1, 1, {ANY}},
    {"to_string", builtin_to_string, 1, 1, {ANY}},
    {"trim", builtin_trim, 1, 2, {STRING, STRING}},
    {"trim_left", builtin_trim_left, 1, 2, {STRING, STRING}},
    {"trim_right", builtin_trim_right, 1, 2, {STRING, STRING}},
    {"type", builtin_type, 1, 1, {ANY}},
    {"upper", builtin_upper, 1, 1, {STRING}},
    {"values", builtin_values, 1, 1, {OBJECT}},
    {"zip", builtin_zip, 1, ANY_NUMBER_OF, {ARRAY}},
};

static void refuse_name(const struct token *name, struct query_error *error)
{
    enum { SHOWN_MAX = 40 };
    struct buf known = {0};
    for (size_t i = 0; i < COUNT(functions); i++)
        buf_printf(&known, " %s", functions[i].name);
    query_error_set(error, QUERY_UNKNOWN_FUNCTION, name->position, "there is no %.*s(); known:%s",
                    (int)text_offset(name->text, SHOWN_MAX), name->text.p, buf_string(&known));
    buf_free(&known);
}

static void check_arity(const struct node *call, struct query_error *error)
{
    const struct function *f = call->function;
    size_t count = 0;
    for (const struct node *argument = call->list; argument != NULL; argument = argument->next)
        count++;
    if (count >= f->least && (count <= f->most || f->most == ANY_NUMBER_OF))
        return;
    unsigned bound = count < f->least ? f->least : f->most;
    const char *side = count < f->least ? "at least " : "at most ";
    query_error_set(error, QUERY_INVALID_ARITY, call->token.position,
                    "%s() takes %s%u argument%s, but got %zu", f->name,
                    f->least == f->most ? "" : side, bound, bound == 1 ? "" : "s", count);
}

void functions_resolve(struct node *call, struct query_error *error)
{
    for (size_t i = 0; i < COUNT(functions); i++) {
        if (span_is(call->token.text, functions[i].name)) {
            call->function = &functions[i];
            check_arity(call, error);
            return;
        }
    }
    refuse_name(&call->token, error);
}
