/* Runs a query: what each kind of node means. */
#include "query/arithmetic.h"
#include "query/compare.h"
#include "query/functions.h"
#include "query/hint.h"
#include "query/query.h"
#include "query/slice.h"

/* No query can recur, so a node has one state at a time. */
struct node_state {
    const struct node *node;
    struct value value;   /* of a binding; or what a field or an index last found */
    const char *found_in; /* the part of the input where it found that */
    struct misses misses;
};

static struct value evaluate(struct evaluation *e, const struct node *node, struct value current);

/* Notes for the hints whether the node could do anything with the value. */
static bool note(struct evaluation *e, const struct node *node, struct value value, bool succeeded)
{
    struct misses *misses = &e->nodes[node->id].misses;
    if (succeeded)
        misses->succeeded = true;
    else
        hint_note_miss(e, misses, node, value);
    return succeeded;
}

static bool find_element(struct evaluation *e, struct value array, int64_t index, struct value *out)
{
    if (index < 0)
        index += (int64_t)value_count(e, array);
    if (index < 0 || index >= array.n)
        return false;
    if (array.built) {
        *out = array.items[index];
        return true;
    }
    for (struct items i = value_items(array); items_next(e, &i);) {
        if (index-- == 0) {
            *out = i.value;
            return true;
        }
    }
    return false;
}

/* A lookup reads through its container. So that a filter such as [?a > $.limit] does not read the
 * whole input again for each element, the node remembers its last lookup in the input. */
static struct value look_up(struct evaluation *e, const struct node *node, struct value current)
{
    struct node_state *state = &e->nodes[node->id];
    bool in_input = !current.built && (uintptr_t)current.bytes - (uintptr_t)e->input.p < e->input.n;
    if (in_input && state->found_in == current.bytes)
        return state->value;
    struct value found = VALUE_NULL;
    if (node->kind == NODE_FIELD)
        note(e, node, current,
             current.type == JS_OBJECT && value_member(e, current, buf_span(&node->text), &found));
    else
        note(e, node, current,
             current.type == JS_ARRAY && find_element(e, current, node->numbers[0], &found));
    state->found_in = in_input ? current.bytes : NULL;
    return state->value = found;
}

/* Nothing that a condition builds outlives it. */
static bool holds(struct evaluation *e, const struct node *condition, struct value current)
{
    struct allocated before = e->allocated;
    bool truth = value_is_true(evaluate(e, condition, current));
    evaluation_rewind(e, &before);
    return truth;
}

static void project_one(struct evaluation *e, const struct node *node, struct value element,
                        struct buf *results)
{
    if (node->condition != NULL && !holds(e, node->condition, element))
        return;
    struct value result = evaluate(e, node->right, element);
    if (result.type != JS_NULL)
        value_append(e, results, result);
}

static struct value project(struct evaluation *e, const struct node *node, struct value current)
{
    struct value base = evaluate(e, node->left, current);
    e->position = node->token.position;
    if (node->kind == NODE_SLICE && base.type == JS_STRING) {
        note(e, node, base, true);
        return evaluate(e, node->right, slice_string(e, base, node->numbers));
    }
    if (!note(e, node, base, base.type == (node->kind == NODE_VALUES ? JS_OBJECT : JS_ARRAY)))
        return VALUE_NULL;
    if (node->kind == NODE_SLICE)
        base = slice_array(e, base, node->numbers);

    struct buf results = {0};
    for (struct items i = value_items(base); items_next(e, &i);) {
        if (node->kind != NODE_FLATTEN || i.value.type != JS_ARRAY)
            project_one(e, node, i.value, &results);
        else
            for (struct items inner = value_items(i.value); items_next(e, &inner);)
                project_one(e, node, inner.value, &results);
    }
    return value_take_items(e, &results, JS_ARRAY);
}

static bool is_boolean(struct value value)
{
    return value.type == JS_TRUE || value.type == JS_FALSE;
}

static struct value compare(struct evaluation *e, const struct node *node, struct value a,
                            struct value b)
{
    enum token_kind op = node->token.kind;
    bool equality = op == TOKEN_EQUAL || op == TOKEN_NOT_EQUAL;
    bool comparable = equality ? a.type == b.type || (is_boolean(a) && is_boolean(b))
                               : a.type == b.type && (a.type == JS_NUMBER || a.type == JS_STRING);
    struct misses *misses = &e->nodes[node->id].misses;
    if (comparable)
        misses->succeeded = true;
    else
        hint_note_mismatch(misses, a.type, b.type);

    if (equality)
        return value_of_bool(compare_equal(e, a, b) == (op == TOKEN_EQUAL));
    if (!comparable)
        return VALUE_NULL;
    int order = compare_order(e, a, b);
    if (order == 0)
        return value_of_bool(op == TOKEN_LESS_EQUAL || op == TOKEN_GREATER_EQUAL);
    return value_of_bool((order < 0) == (op == TOKEN_LESS || op == TOKEN_LESS_EQUAL));
}

static bool check_number(struct evaluation *e, const struct node *node, struct value operand)
{
    if (operand.type != JS_NUMBER)
        evaluation_fail(e, QUERY_INVALID_TYPE, "%.*s takes numbers, but got %s",
                        SPAN_ARG(node->token.text), value_type_phrase(operand.type));
    return operand.type == JS_NUMBER;
}

static struct value evaluate_binary(struct evaluation *e, const struct node *node,
                                    struct value current)
{
    static const enum operation operations[TOKEN_KINDS] = {
        [TOKEN_PLUS] = OP_ADD,      [TOKEN_MINUS] = OP_SUBTRACT,
        [TOKEN_STAR] = OP_MULTIPLY, [TOKEN_TIMES] = OP_MULTIPLY,
        [TOKEN_DIVIDE] = OP_DIVIDE, [TOKEN_FLOOR_DIVIDE] = OP_FLOOR_DIVIDE,
        [TOKEN_MODULO] = OP_MODULO,
    };
    struct value a = evaluate(e, node->left, current), b = evaluate(e, node->right, current);
    e->position = node->token.position;
    if (node->kind == NODE_COMPARISON)
        return compare(e, node, a, b);
    if (!check_number(e, node, a) || !check_number(e, node, b))
        return VALUE_NULL;
    return arithmetic_apply(e, operations[node->token.kind], a, b);
}

static struct value evaluate_sign(struct evaluation *e, const struct node *node,
                                  struct value current)
{
    struct value operand = evaluate(e, node->left, current);
    e->position = node->token.position;
    if (!check_number(e, node, operand))
        return VALUE_NULL;
    return node->token.kind == TOKEN_MINUS ? arithmetic_negate(e, operand) : operand;
}

/* The operators whose left side decides whether the right side is evaluated, and on what. */
static struct value evaluate_sequence(struct evaluation *e, const struct node *node,
                                      struct value current)
{
    struct value left = evaluate(e, node->left, current);
    if (node->kind == NODE_OR || node->kind == NODE_AND)
        return value_is_true(left) == (node->kind == NODE_OR) ? left
                                                              : evaluate(e, node->right, current);
    if (node->kind == NODE_SUBEXPRESSION && left.type == JS_NULL)
        return left;
    return evaluate(e, node->right, left);
}

/* A list, a hash, or the arguments of a call. */
static struct value evaluate_each(struct evaluation *e, const struct node *node,
                                  struct value current)
{
    size_t count = 0;
    for (const struct node *item = node->list; item != NULL; item = item->next)
        count += node->kind == NODE_HASH ? 2 : 1;
    struct value *items = evaluation_alloc(e, count * sizeof *items), *next = items;
    if (items == NULL)
        return VALUE_NULL;
    for (const struct node *item = node->list; item != NULL; item = item->next) {
        if (node->kind == NODE_HASH)
            *next++ = value_of_text(buf_span(&item->text));
        *next++ = evaluate(e, item, current);
    }
    enum js_type type = node->kind == NODE_HASH ? JS_OBJECT : JS_ARRAY;
    return (struct value){.items = items, .n = (uint32_t)count, .type = type, .built = true};
}

static void refuse_argument(struct evaluation *e, const struct function *function, size_t index,
                            unsigned wanted, enum js_type got)
{
    struct buf types = {0};
    for (unsigned type = JS_NONE; type <= JS_OBJECT; type++)
        if ((wanted & TYPE_BIT(type)) != 0)
            buf_printf(&types, "%s%s", types.n > 0 ? " or " : "", value_type_phrase(type));
    evaluation_fail(e, QUERY_INVALID_TYPE, "argument %zu of %s() must be %s, but is %s", index + 1,
                    function->name, got == JS_NONE ? "a value" : buf_string(&types),
                    value_type_phrase(got));
    buf_free(&types);
}

static struct value evaluate_call(struct evaluation *e, const struct node *node,
                                  struct value current)
{
    const struct function *function = node->function;
    struct value arguments = evaluate_each(e, node, current);
    e->position = node->token.position;
    for (size_t i = 0; !evaluation_failed(e) && i < arguments.n; i++) {
        unsigned wanted = function->types[function->most == ANY_NUMBER_OF ? 0 : i];
        if ((wanted & TYPE_BIT(arguments.items[i].type)) == 0)
            refuse_argument(e, function, i, wanted, arguments.items[i].type);
    }
    if (evaluation_failed(e))
        return VALUE_NULL;
    return function->call(e, (struct call_arguments){function->name, arguments.items, arguments.n});
}

static struct value evaluate_let(struct evaluation *e, const struct node *node,
                                 struct value current)
{
    for (const struct node *binding = node->list; binding != NULL; binding = binding->next)
        e->nodes[binding->id].value = evaluate(e, binding, current);
    return evaluate(e, node->right, current);
}

static struct value evaluate(struct evaluation *e, const struct node *node, struct value current)
{
    e->position = node->token.position;
    if (!evaluation_spend(e, 1))
        return VALUE_NULL;
    switch (node->kind) {
    case NODE_CURRENT:
        return current;
    case NODE_ROOT:
        return value_of_json(e->input);
    case NODE_LITERAL:
        return node->token.kind == TOKEN_LITERAL ? value_of_json(buf_span(&node->text))
                                                 : value_of_text(buf_span(&node->text));
    case NODE_FIELD:
    case NODE_INDEX:
        return look_up(e, node, current);
    case NODE_VARIABLE:
        return e->nodes[node->binding->id].value;
    case NODE_BINDING:
    case NODE_MEMBER:
        return evaluate(e, node->left, current);
    case NODE_LET:
        return evaluate_let(e, node, current);
    case NODE_SUBEXPRESSION:
    case NODE_PIPE:
    case NODE_OR:
    case NODE_AND:
        return evaluate_sequence(e, node, current);
    case NODE_NOT:
        return value_of_bool(!holds(e, node->left, current));
    case NODE_SIGN:
        return evaluate_sign(e, node, current);
    case NODE_COMPARISON:
    case NODE_ARITHMETIC:
        return evaluate_binary(e, node, current);
    case NODE_TERNARY:
        return evaluate(e, holds(e, node->condition, current) ? node->left : node->right, current);
    case NODE_PROJECTION:
    case NODE_VALUES:
    case NODE_FLATTEN:
    case NODE_SLICE:
        return project(e, node, current);
    case NODE_LIST:
    case NODE_HASH:
        return evaluate_each(e, node, current);
    case NODE_CALL:
        return evaluate_call(e, node, current);
    case NODE_REFERENCE:
        return (struct value){.node = node->left, .type = JS_NONE};
    }
    abort();
}

struct value evaluate_reference(struct evaluation *e, struct value reference, struct value current)
{
    size_t position = e->position;
    struct value result = evaluate(e, reference.node, current);
    e->position = position;
    return result;
}

/* Runs the tree over the evaluation's input, and writes hints on what it did not find. */
static struct value evaluate_tree(struct evaluation *e, const struct query *tree, struct buf *hint)
{
    e->nodes = xcalloc(tree->count, sizeof *e->nodes);
    for (const struct node *node = tree->newest; node != NULL; node = node->older)
        e->nodes[node->id].node = node;
    struct value result = evaluate(e, tree->root, value_of_json(e->input));
    for (size_t id = 0; id < tree->count; id++)
        hint_finish(hint, &e->nodes[id].misses, e->nodes[id].node);
    if (e->error->kind == QUERY_LIMIT)
        buf_free(hint); /* the run was cut short, and so was what it saw */
    free(e->nodes);
    e->nodes = NULL;
    e->position = 1;
    return result;
}

bool query_run(const struct query *query, struct span json, struct query_result *result)
{
    if (json.n > QUERY_INPUT_MAX) {
        query_error_set(&result->error, QUERY_LIMIT, 1, "the input is larger than %zu bytes",
                        QUERY_INPUT_MAX);
        return false;
    }
    struct evaluation e;
    evaluation_start(&e, json, &result->error);
    struct value value = evaluate_tree(&e, query, &result->hint);
    value_write(&e, &result->json, value);
    evaluation_end(&e);
    if (result->error.kind != QUERY_OK)
        buf_free(&result->json);
    return result->error.kind == QUERY_OK;
}
