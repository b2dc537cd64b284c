/* Arrays of like objects become tables, and other arrays and objects become lists. */
#include "normalize/view/markdown.h"

#include "json/json.h"

/* Deeper values stay JSON: nobody reads such lists, and indentation would outgrow the data. */
#define DEPTH_MAX 8
#define COLUMNS_MAX 32

struct table {
    struct span names[COLUMNS_MAX];
    size_t columns;
};

static void add_list(struct buf *out, struct span value, size_t indent, unsigned depth);

static void end_line(struct buf *out)
{
    if (!span_ends(buf_span(out), "\n"))
        buf_add_char(out, '\n');
}

void markdown_end_block(struct buf *out)
{
    end_line(out);
    if (!span_ends(buf_span(out), "\n\n"))
        buf_add_char(out, '\n');
}

static size_t column_of(const struct table *table, struct span name)
{
    size_t column = 0;
    while (column < table->columns && !span_equal(table->names[column], name))
        column++;
    return column;
}

/* Puts an object's values into columns, adding new ones. Returns how many, or 0 on failure. */
static size_t read_row(struct table *table, struct span object, struct span cells[COLUMNS_MAX])
{
    size_t count = 0;
    memset(cells, 0, COLUMNS_MAX * sizeof *cells);
    for (struct js_walk w = js_members(object); js_next(&w); count++) {
        size_t column = column_of(table, w.name);
        if (column == COLUMNS_MAX || cells[column].n > 0)
            return 0;
        if (column == table->columns)
            table->names[table->columns++] = w.name;
        cells[column] = w.value;
    }
    return count;
}

/* Objects are alike if they fill more than half of their table. */
static bool find_columns(struct table *table, struct span array)
{
    size_t rows = 0, filled = 0;
    table->columns = 0;
    for (struct js_walk w = js_elements(array); js_next(&w); rows++) {
        struct span cells[COLUMNS_MAX];
        size_t count = read_row(table, w.value, cells);
        if (count == 0)
            return false;
        filled += count;
    }
    return rows > 1 && 2 * filled > rows * table->columns;
}

static void add_row(struct buf *out, const struct span *cells, size_t columns, size_t indent)
{
    markdown_add_indent(out, indent);
    for (size_t column = 0; column < columns; column++) {
        buf_add_string(out, "| ");
        markdown_add_inline(out, cells[column]);
        buf_add_char(out, ' ');
    }
    buf_add_string(out, "|\n");
}

static void add_table(struct buf *out, struct table *table, struct span array, size_t indent)
{
    markdown_end_block(out);
    add_row(out, table->names, table->columns, indent);
    markdown_add_indent(out, indent);
    for (size_t column = 0; column < table->columns; column++)
        buf_add_string(out, "| --- ");
    buf_add_string(out, "|\n");
    for (struct js_walk w = js_elements(array); js_next(&w);) {
        struct span cells[COLUMNS_MAX];
        read_row(table, w.value, cells);
        add_row(out, cells, table->columns, indent);
    }
    markdown_end_block(out);
}

/* Writes what follows an item's label. */
static void add_value(struct buf *out, struct span value, size_t indent, unsigned depth)
{
    struct table table;
    if (js_is_empty(value) || depth == DEPTH_MAX) {
        buf_add_char(out, ' ');
        markdown_add_lines(out, value, indent);
    } else if (find_columns(&table, value)) {
        add_table(out, &table, value, depth > 1 ? indent : 0); /* top tables are not indented */
    } else {
        end_line(out);
        add_list(out, value, indent, depth);
    }
    end_line(out);
}

static void add_list(struct buf *out, struct span value, size_t indent, unsigned depth)
{
    bool object = js_type(value) == JS_OBJECT;
    size_t index = 0;
    for (struct js_walk w = object ? js_members(value) : js_elements(value); js_next(&w); index++) {
        markdown_add_indent(out, indent);
        buf_add_char(out, '-');
        if (object) {
            buf_add_string(out, " **");
            markdown_add_inline(out, w.name);
            buf_add_string(out, ":**");
        } else if (!js_is_empty(w.value)) {
            buf_printf(out, " **%zu:**", index); /* as the paths of cuts count */
        }
        add_value(out, w.value, indent + 2, depth + 1);
    }
}

void markdown_add_blocks(struct buf *out, struct span value)
{
    struct table table;
    if (js_is_empty(value))
        markdown_add_lines(out, value, 0);
    else if (find_columns(&table, value))
        add_table(out, &table, value, 0);
    else
        add_list(out, value, 0, 0);
}

void markdown_add_section(struct buf *out, const char *heading, struct span value)
{
    if (value.n == 0)
        return;
    markdown_end_block(out);
    buf_printf(out, "## %s\n\n", heading);
    markdown_add_blocks(out, value);
}
