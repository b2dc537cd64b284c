/*
 * An array is read twice: to learn its shape, and then, if a table is cheaper, to write its rows.
 *
 * Rows may differ in which members they have, so a shape is a graph: each column knows the columns
 * that have come right after it. Its topological order is one that every row agrees with.
 */
#include "normalize/view/columns.h"

#include <assert.h>
#include <sys/param.h>

#include "normalize/view/tokens.h"
#include "json/json.h"

/* Each table or nested column is scanned once more than the one around it. */
#define DEPTH_MAX 8

/* These bound the search for a member's column. Rows that are all alike need none. */
#define SEARCHED_WIDTH_MAX 256
#define SUCCESSORS_MAX 32

/* What the parts of a table take, in tokens. They are rounded up, so a table is never dearer. */
enum { TABLE_COST = 11, NESTED_COST = 3, OPTIONAL_COST = 4, ABSENT_COST = 2, MARK_COST = 6 };

struct column {
    struct span name, value; /* in the first row that has it */
    size_t count;            /* of the rows that have it */
    bool varies, has_arrays;
    struct shape *nested;  /* owned: of the values that are objects; or NULL */
    struct buf successors; /* of struct column * */
    size_t predecessors;
};

struct shape {
    struct column start; /* its successors are the first members of the rows */
    struct buf columns;  /* of struct column *, owned; in the table's order after put_in_order() */
    size_t rows;
    bool is_irregular; /* the rows fit no table */
    bool has_gaps;     /* a row may need a mark for an absent member */
};

struct table {
    struct shape shape;
    size_t dashes; /* the mark is a string of one dash more than any value that is only dashes */
};

static void add_json(struct buf *out, struct span json, unsigned depth);

static struct column **list_of(const struct buf *list)
{
    return (struct column **)(void *)list->p;
}

static size_t length_of(const struct buf *list)
{
    return list->n / sizeof(struct column *);
}

static void append(struct buf *list, struct column *column)
{
    buf_add_bytes(list, &column, sizeof(struct column *));
}

static struct column *find(const struct buf *list, struct span name)
{
    for (size_t i = 0; i < length_of(list); i++)
        if (span_equal(list_of(list)[i]->name, name))
            return list_of(list)[i];
    return NULL;
}

static void drop_nested(struct column *column);

static void shape_free(struct shape *shape)
{
    for (size_t i = 0; i < length_of(&shape->columns); i++) {
        struct column *column = list_of(&shape->columns)[i];
        drop_nested(column);
        buf_free(&column->successors);
        free(column);
    }
    buf_free(&shape->columns);
    buf_free(&shape->start.successors);
}

static void drop_nested(struct column *column)
{
    if (column->nested != NULL)
        shape_free(column->nested);
    free(column->nested);
    column->nested = NULL;
}

/* Reading the shape */

/* The column of a member that follows `previous` for the first time. NULL at a limit. */
static struct column *add_successor(struct shape *shape, struct column *previous,
                                    const struct js_walk *member)
{
    bool is_first_row = shape->rows == 1;
    if (!is_first_row && (length_of(&shape->columns) > SEARCHED_WIDTH_MAX ||
                          length_of(&previous->successors) == SUCCESSORS_MAX))
        return NULL;
    struct column *column = is_first_row ? NULL : find(&shape->columns, member->name);
    if (column == NULL) {
        column = xcalloc(1, sizeof *column);
        *column = (struct column){member->name, member->value};
        append(&shape->columns, column);
    }
    append(&previous->successors, column);
    column->predecessors++;
    return column;
}

static void read_row(struct table *table, struct shape *shape, struct span row, unsigned depth);

static void read_cell(struct table *table, struct column *column, struct span value, unsigned depth)
{
    column->count++;
    column->varies |= !span_equal(value, column->value);
    column->has_arrays |= value.p[0] == '[';
    if (value.p[0] == '{' && depth < DEPTH_MAX) {
        if (column->nested == NULL)
            column->nested = xcalloc(1, sizeof *column->nested);
        read_row(table, column->nested, value, depth + 1);
    } else if (span_starts(value, "\"-")) {
        size_t dashes = 1;
        while (value.p[1 + dashes] == '-')
            dashes++;
        table->dashes = MAX(table->dashes, dashes == value.n - 2 ? dashes : 0);
    }
}

static void read_row(struct table *table, struct shape *shape, struct span row, unsigned depth)
{
    struct column *previous = &shape->start;
    shape->rows++;
    shape->is_irregular |= js_type(row) != JS_OBJECT;
    for (struct js_walk w = js_members(row); !shape->is_irregular && js_next(&w);) {
        struct column *column = find(&previous->successors, w.name);
        previous = column != NULL ? column : add_successor(shape, previous, &w);
        if (previous != NULL)
            read_cell(table, previous, w.value, depth);
        else
            shape->is_irregular = true;
    }
}

/* Kahn's algorithm. False if two rows disagree about the order. */
static bool put_in_order(struct shape *shape)
{
    struct buf order = {0};
    for (size_t done = 0; done <= length_of(&order); done++) {
        const struct buf *after =
            &(done > 0 ? list_of(&order)[done - 1] : &shape->start)->successors;
        for (size_t i = 0; i < length_of(after); i++)
            if (--list_of(after)[i]->predecessors == 0)
                append(&order, list_of(after)[i]);
    }
    bool is_ordered = order.n == shape->columns.n;
    if (is_ordered) {
        shape->columns.n = 0;
        buf_add(&shape->columns, buf_span(&order));
    }
    buf_free(&order);
    return is_ordered;
}

static bool is_constant(const struct shape *shape, const struct column *column)
{
    return !column->varies && column->count == shape->rows;
}

/* Choosing */

/* No more than the tokens of a name or value, for most tokenizers. */
static int64_t least_tokens(struct span json)
{
    enum { WEIGHED_MAX = 256 };
    if (js_type(json) == JS_STRING)
        json = (struct span){json.p + 1, json.n - 2};
    json.n = MIN(json.n, WEIGHED_MAX);
    uint64_t weight = tokens_weight(&(struct counter){MODEL_GPT_4O}, json);
    return (int64_t)MAX(json.n > 0, weight * 3 / 4 / TOKEN_WEIGHT);
}

/* Returns the tokens that columns would save, and keeps the nested ones that save any. */
static int64_t plan(struct shape *shape, int64_t absent_cost)
{
    if (shape->rows < 2 || shape->is_irregular || !put_in_order(shape))
        return 0;
    int64_t saved = 0;
    bool is_last = true; /* of the columns with cells: a row ends early instead of marking it */
    for (size_t i = length_of(&shape->columns); i-- > 0;) {
        struct column *column = list_of(&shape->columns)[i];
        int64_t repeats = (int64_t)column->count - 1;
        int64_t gaps = is_last ? 0 : (int64_t)(shape->rows - column->count);
        saved += repeats * (least_tokens(column->name) + 1);
        if (is_constant(shape, column)) {
            saved += repeats * least_tokens(column->value) - 1;
            continue;
        }
        saved -= gaps * absent_cost + (column->count < shape->rows ? OPTIONAL_COST : 0);
        shape->has_gaps |= gaps > 0;
        is_last = false;

        /* A cell of a nested column is an array, so that no value may be one. */
        if (column->nested == NULL)
            continue;
        int64_t within = column->has_arrays ? 0 : plan(column->nested, absent_cost) - NESTED_COST;
        if (within > 0) {
            saved += within;
            shape->has_gaps |= column->nested->has_gaps;
        } else {
            drop_nested(column);
        }
    }
    return saved;
}

/* Writing */

static void add_mark(struct buf *out, const struct table *table)
{
    buf_add_char(out, '"');
    for (size_t i = 0; i <= table->dashes; i++)
        buf_add_char(out, '-');
    buf_add_char(out, '"');
}

static void add_columns(struct buf *out, const struct shape *shape, unsigned depth)
{
    buf_add_char(out, '[');
    for (size_t i = 0; i < length_of(&shape->columns); i++) {
        const struct column *column = list_of(&shape->columns)[i];
        bool is_optional = column->count < shape->rows;
        js_comma(out);
        if (is_constant(shape, column)) {
            buf_add_char(out, '{');
            add_json(out, span_between(column->name.p, column->value.p + column->value.n), depth);
            buf_add_char(out, '}');
        } else if (is_optional || column->nested != NULL) {
            buf_add_char(out, '[');
            buf_add(out, column->name);
            buf_add_string(out, is_optional ? ",\"optional\"" : "");
            if (column->nested != NULL) {
                buf_add_char(out, ',');
                add_columns(out, column->nested, depth + 1);
            }
            buf_add_char(out, ']');
        } else {
            buf_add(out, column->name);
        }
    }
    buf_add_char(out, ']');
}

static void add_row(struct buf *out, const struct table *table, const struct shape *shape,
                    struct span row, unsigned depth)
{
    struct column *const *next = list_of(&shape->columns);
    const struct column *column = &shape->start;
    size_t gaps = 0;
    buf_add_char(out, '[');
    for (struct js_walk w = js_members(row); js_next(&w); next++) {
        column = find(&column->successors, w.name);
        assert(column != NULL);
        for (; *next != column; next++)
            gaps++;
        if (is_constant(shape, column))
            continue;
        for (; gaps > 0; gaps--) {
            js_comma(out);
            add_mark(out, table);
        }
        js_comma(out);
        if (column->nested != NULL && js_type(w.value) == JS_OBJECT)
            add_row(out, table, column->nested, w.value, depth + 1);
        else
            add_json(out, w.value, depth);
    }
    buf_add_char(out, ']');
}

static void add_table(struct buf *out, const struct table *table, struct span array, unsigned depth)
{
    buf_add_string(out, "{\"$columns\":");
    add_columns(out, &table->shape, depth);
    if (table->shape.has_gaps) {
        buf_add_string(out, ",\"$absent\":");
        add_mark(out, table);
    }
    buf_add_string(out, ",\"$rows\":[");
    for (struct js_walk row = js_elements(array); js_next(&row);) {
        js_comma(out);
        add_row(out, table, &table->shape, row.value, depth);
    }
    buf_add_string(out, "]}");
}

/* Writes an array whose first element is an object. */
static void add_array(struct buf *out, struct span array, unsigned depth)
{
    struct table table = {0};
    struct js_walk rows = js_elements(array);
    js_next(&rows);
    bool is_single = rows.at == rows.end;
    for (rows = js_elements(array); !is_single && !table.shape.is_irregular && js_next(&rows);)
        read_row(&table, &table.shape, rows.value, depth);
    int64_t saved = plan(&table.shape, ABSENT_COST + (int64_t)table.dashes / 2);
    if (saved > TABLE_COST + (table.shape.has_gaps ? MARK_COST : 0)) {
        add_table(out, &table, array, depth);
    } else {
        buf_add_char(out, '[');
        add_json(out, span_after(array, 1), depth);
    }
    shape_free(&table.shape);
}

size_t columns_signs(struct span name)
{
    if (name.p[1] != '$' && name.p[1] != '\\')
        return 0;
    struct buf scratch = {0};
    struct span text = js_text(name, &scratch);
    size_t signs = 0;
    while (signs < text.n && text.p[signs] == '$')
        signs++;
    bool is_reserved = span_is(span_after(text, signs), "columns");
    buf_free(&scratch);
    return is_reserved ? signs : 0;
}

/* Copies any stretch of JSON that starts and ends outside strings and arrays of objects. */
static void add_json(struct buf *out, struct span json, unsigned depth)
{
    const char *copied = json.p, *end = json.p + json.n;
    for (const char *p = json.p, *next; p < end; p = next) {
        bool objects = *p == '[' && depth < DEPTH_MAX && span_starts(span_between(p, end), "[{");
        next = objects || *p == '"' ? js_skip(p, end) : p + 1;
        if (objects) {
            buf_add(out, span_between(copied, p));
            add_array(out, span_between(p, next), depth + 1);
            copied = next;
        } else if (*p == '"' && next < end && *next == ':' &&
                   columns_signs(span_between(p, next)) > 0) {
            buf_add(out, span_between(copied, p + 1));
            buf_add_char(out, '$');
            copied = p + 1;
        }
    }
    buf_add(out, span_between(copied, end));
}

void columns_write(struct buf *out, struct span json)
{
    add_json(out, json, 0);
}
