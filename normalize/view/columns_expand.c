/* Turns tables back into arrays. The input is a caller's, so each rule of a table is checked. */
#include "normalize/view/columns.h"

#include "json/json.h"

/* Of tables and nested columns within each other. It is more than columns.c ever writes. */
#define DEPTH_MAX 16

struct expander {
    struct buf *out;
    size_t room; /* each row spends the size of its columns, which it reads and may repeat */
    bool too_large, has_expanded;
};

struct column {
    struct span name;
    struct span constant; /* the whole column, if it is an object */
    struct span nested;   /* the columns of a member that is an object */
    bool optional;
};

static void add_json(struct expander *x, struct span json, unsigned depth);

static bool spend(struct expander *x, size_t size)
{
    x->too_large |= size > x->room;
    x->room -= x->too_large ? 0 : size;
    return !x->too_large;
}

/* False unless it is "name", {"name":value} or ["name","optional",[columns]] with either or both.
 */
static bool read_column(struct column *column, struct span json)
{
    *column = (struct column){.name = json};
    if (js_type(json) == JS_OBJECT) {
        struct js_walk member = js_members(column->constant = json);
        return js_next(&member) && !js_next(&member);
    }
    if (js_type(json) != JS_ARRAY)
        return js_type(json) == JS_STRING;
    struct js_walk w = js_elements(json);
    js_next(&w);
    column->name = w.value;
    js_next(&w);
    column->optional = js_is(w.value, "optional");
    if (column->optional)
        js_next(&w);
    if (js_type(w.value) == JS_ARRAY) {
        column->nested = w.value;
        js_next(&w);
    }
    return js_type(column->name) == JS_STRING && w.value.n == 0 &&
           (column->optional || column->nested.n > 0);
}

static bool are_columns(struct span columns, unsigned depth)
{
    if (js_type(columns) != JS_ARRAY || depth >= DEPTH_MAX)
        return false;
    struct column column;
    for (struct js_walk w = js_elements(columns); js_next(&w);)
        if (!read_column(&column, w.value) ||
            (column.nested.n > 0 && !are_columns(column.nested, depth + 1)))
            return false;
    return true;
}

/* False unless the row has one cell for each column that needs one, and no more. */
static bool add_row(struct expander *x, struct span columns, struct span absent, struct span row,
                    unsigned depth)
{
    struct js_walk cell = js_elements(row);
    buf_add_char(x->out, '{');
    for (struct js_walk w = js_elements(columns); js_next(&w);) {
        struct column column;
        read_column(&column, w.value);
        if (column.constant.n > 0) {
            js_comma(x->out);
            add_json(x, (struct span){column.constant.p + 1, column.constant.n - 2}, depth);
            continue;
        }
        bool has_cell = js_next(&cell);
        if (column.optional && (!has_cell || span_equal(cell.value, absent)))
            continue;
        if (!has_cell)
            return false;
        js_comma(x->out);
        buf_add(x->out, column.name);
        buf_add_char(x->out, ':');
        if (column.nested.n == 0 || js_type(cell.value) != JS_ARRAY)
            add_json(x, cell.value, depth);
        else if (!add_row(x, column.nested, absent, cell.value, depth + 1))
            return false;
    }
    buf_add_char(x->out, '}');
    return js_type(row) == JS_ARRAY && !js_next(&cell);
}

static const char *const members[] = {"$columns", "$rows", "$absent"};
enum { COLUMNS, ROWS, ABSENT };

/* False, with part of the array written, if the object is no table. */
static bool add_table(struct expander *x, struct span object, unsigned depth)
{
    struct span table[COUNT(members)];
    struct js_pick pick = {members, table, COUNT(members)};
    js_pick(&pick, object);
    if (pick.has_others || pick.repeated != NULL || js_type(table[ROWS]) != JS_ARRAY ||
        (table[ABSENT].n > 0 && js_type(table[ABSENT]) != JS_STRING) ||
        !are_columns(table[COLUMNS], depth))
        return false;
    buf_add_char(x->out, '[');
    for (struct js_walk row = js_elements(table[ROWS]); js_next(&row);) {
        js_comma(x->out);
        if (!spend(x, table[COLUMNS].n) ||
            !add_row(x, table[COLUMNS], table[ABSENT], row.value, depth + 1))
            return false;
    }
    buf_add_char(x->out, ']');
    return true;
}

static struct span skip_blanks(const char *p, const char *end)
{
    while (p < end && is_blank(*p))
        p++;
    return span_between(p, end);
}

/* The object that starts at `p` if it has $columns, and opens with a member that a table has. */
static struct span possible_table(struct expander *x, const char *p, const char *end)
{
    if (*p != '{')
        return SPAN_NONE;
    struct span rest = skip_blanks(p + 1, end);
    if (!span_starts(rest, "\"$") ||
        !js_is_among(span_between(rest.p, js_skip(rest.p, end)), members, COUNT(members)))
        return SPAN_NONE;
    struct span object = span_between(p, js_skip(p, end));
    if (js_get(object, members[COLUMNS]).n > 0)
        return object;
    spend(x, object.n); /* it will be read again */
    return SPAN_NONE;
}

static bool is_escaped_name(const char *p, const char *next, const char *end)
{
    return span_starts(span_between(p, next), "\"$") && span_starts(skip_blanks(next, end), ":") &&
           columns_signs(span_between(p, next)) > 1;
}

/* Copies any stretch of JSON that starts and ends outside strings and tables. A name loses its
 * extra $ only within a table, since nothing shows that the rest was copied from an answer. */
static void add_json(struct expander *x, struct span json, unsigned depth)
{
    json = span_trim(json);
    const char *copied = json.p, *end = json.p + json.n;
    for (const char *p = json.p, *next; p < end && !x->too_large; p = next) {
        struct span object = possible_table(x, p, end);
        next = object.n > 0 ? p + object.n : *p == '"' ? js_skip(p, end) : p + 1;
        if (object.n > 0) {
            buf_add(x->out, span_between(copied, p));
            size_t start = x->out->n;
            bool is_table = add_table(x, object, depth);
            x->has_expanded |= is_table && depth == 0;
            x->out->n = is_table ? x->out->n : start;
            copied = is_table ? next : p;
        } else if (depth > 0 && is_escaped_name(p, next, end)) {
            buf_add(x->out, span_between(copied, p + 1));
            copied = p + strlen("\"$");
        }
    }
    buf_add(x->out, span_between(copied, end));
}

enum expansion columns_expand_arguments(struct buf *out, struct span arguments, size_t limit)
{
    if (js_type(arguments) != JS_OBJECT || !span_contains(arguments, "\"$columns\""))
        return EXPANSION_NONE;
    struct expander x = {out, limit};
    size_t start = out->n;
    buf_add_char(out, '{'); /* the arguments themselves stay an object */
    add_json(&x, span_after(arguments, 1), 0);
    x.too_large |= x.has_expanded && out->n - start > limit;
    if (x.has_expanded && !x.too_large)
        return EXPANSION_DONE;
    out->n = start;
    return x.too_large ? EXPANSION_TOO_LARGE : EXPANSION_NONE;
}
