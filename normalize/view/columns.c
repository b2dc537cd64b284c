#include "normalize/view/columns.h"

#include "json/json.h"

/* Each array of objects is scanned once more than the one around it, so deeper ones stay plain. */
#define DEPTH_MAX 8

#define OPENING "{\"$columns\":["
#define MIDDLE "],\"$rows\":["

/* The frame of a table is mostly punctuation, which takes more tokens for its size than names. */
#define SAVING_MIN 16

struct column {
    struct span name, value; /* in the first row */
    bool varies;
};

struct table {
    struct column *columns;
    size_t width, rows;
};

static void add_json(struct buf *out, struct span json, unsigned depth);

/* Whether the JSON string is "columns" after one $ or more. */
static bool is_reserved(struct span name)
{
    if (name.p[1] != '$' && name.p[1] != '\\')
        return false;
    struct buf scratch = {0};
    struct span text = js_text(name, &scratch);
    size_t signs = 0;
    while (signs < text.n && text.p[signs] == '$')
        signs++;
    bool reserved = signs > 0 && span_is(span_after(text, signs), "columns");
    buf_free(&scratch);
    return reserved;
}

/* False unless the row is an object with the table's names, in the same order and spelling. */
static bool read_row(struct table *table, struct span row)
{
    size_t i = 0;
    for (struct js_walk w = js_members(row); js_next(&w); i++) {
        if (i == table->width || !span_equal(w.name, table->columns[i].name))
            return false;
        table->columns[i].varies |= !span_equal(w.value, table->columns[i].value);
    }
    table->rows++;
    return i == table->width;
}

/* False unless the objects are alike. The caller frees `columns` either way. */
static bool read_table(struct table *table, struct span array)
{
    struct js_walk rows = js_elements(array);
    struct buf columns = {0};
    js_next(&rows);
    for (struct js_walk w = js_members(rows.value); js_next(&w);)
        buf_add_bytes(&columns, &(struct column){w.name, w.value}, sizeof(struct column));
    *table = (struct table){(void *)columns.p, columns.n / sizeof(struct column), 1};
    while (js_next(&rows))
        if (!read_row(table, rows.value))
            return false;
    return true;
}

static bool is_shorter(const struct table *table)
{
    size_t saved = 0, added = strlen(OPENING MIDDLE) + SAVING_MIN;
    for (const struct column *c = table->columns; c < table->columns + table->width; c++) {
        saved += (table->rows - 1) * (c->name.n + 1 + (c->varies ? 0 : c->value.n));
        added += c->varies ? 0 : strlen("{},");
    }
    return saved >= added;
}

static void add_columns(struct buf *out, const struct table *table, unsigned depth)
{
    for (const struct column *c = table->columns; c < table->columns + table->width; c++) {
        js_comma(out);
        if (c->varies) {
            buf_add(out, c->name);
        } else {
            buf_add_char(out, '{');
            add_json(out, span_between(c->name.p, c->value.p + c->value.n), depth);
            buf_add_char(out, '}');
        }
    }
}

static void add_table(struct buf *out, const struct table *table, struct span array, unsigned depth)
{
    buf_add_string(out, OPENING);
    add_columns(out, table, depth);
    buf_add_string(out, MIDDLE);
    for (struct js_walk row = js_elements(array); js_next(&row);) {
        js_comma(out);
        buf_add_char(out, '[');
        const struct column *c = table->columns;
        for (struct js_walk w = js_members(row.value); js_next(&w); c++) {
            if (c->varies) {
                js_comma(out);
                add_json(out, w.value, depth);
            }
        }
        buf_add_char(out, ']');
    }
    buf_add_string(out, "]}");
}

/* Writes an array whose first element is an object with members. */
static void add_array(struct buf *out, struct span array, unsigned depth)
{
    struct table table;
    if (read_table(&table, array) && is_shorter(&table)) {
        add_table(out, &table, array, depth);
    } else {
        buf_add_char(out, '[');
        add_json(out, span_after(array, 1), depth);
    }
    free(table.columns);
}

/* Copies any stretch of JSON that starts and ends outside strings and arrays of objects. */
static void add_json(struct buf *out, struct span json, unsigned depth)
{
    const char *copied = json.p, *end = json.p + json.n;
    for (const char *p = json.p, *next; p < end; p = next) {
        bool objects = *p == '[' && depth < DEPTH_MAX && span_starts(span_between(p, end), "[{\"");
        next = objects || *p == '"' ? js_skip(p, end) : p + 1;
        if (objects) {
            buf_add(out, span_between(copied, p));
            add_array(out, span_between(p, next), depth + 1);
            copied = next;
        } else if (*p == '"' && next < end && *next == ':' && is_reserved(span_between(p, next))) {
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
