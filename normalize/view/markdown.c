#include "normalize/view/markdown.h"

#include <ctype.h>

#include "json/json.h"

/* Text */

#define ONE_LINE SIZE_MAX

/* Whether the mark at `at` would open a list or a rule, or underline a heading. */
static bool opens_block(struct span line, size_t at)
{
    char c = line.p[at], next = (char)(at + 1 < line.n ? line.p[at + 1] : ' ');
    if (c == '-' || c == '+' || c == '=' || c == ':')
        return at == 0 && !isalnum((unsigned char)next);
    if ((c != '.' && c != ')') || at == 0 || at > 9 || !is_blank(next))
        return false;
    while (at > 0 && is_digit(line.p[at - 1]))
        at--;
    return at == 0;
}

static bool needs_backslash(struct span line, size_t at)
{
    if (line.p[at] == '_') /* within a word it is never emphasis, and snake_case is everywhere */
        return at == 0 || at + 1 == line.n || !isalnum((unsigned char)line.p[at - 1]) ||
               !isalnum((unsigned char)line.p[at + 1]);
    return strchr("\\`*[]|~#$", line.p[at]) != NULL || opens_block(line, at);
}

static void add_ascii(struct buf *out, struct span line, size_t at)
{
    char c = line.p[at];
    if (c == '<' || c == '>' || c == '&') {
        buf_add_string(out, c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;");
    } else if ((c == ' ' || c == '\t') && at == 0) { /* or the line could become code */
        buf_add_string(out, c == ' ' ? "&nbsp;" : "&emsp;");
    } else if ((c < ' ' && c != '\t') || c == 0x7f) { /* its picture, from U+2400 on */
        buf_add_string(out, "\xe2\x90");
        buf_add_char(out, (char)(c == 0x7f ? 0xa1 : 0x80 + c));
    } else {
        if (!isalnum((unsigned char)c) && needs_backslash(line, at))
            buf_add_char(out, '\\');
        buf_add_char(out, c);
    }
}

static void add_line(struct buf *out, struct span line)
{
    for (size_t at = 0, length; at<line.n; at += length> 0 ? length : 1) {
        length = utf8_length(line.p + at, line.p + line.n);
        bool control = length == 2 && line.p[at] == '\xc2' && (line.p[at + 1] & 0xe0) == 0x80;
        if (length == 1)
            add_ascii(out, line, at);
        else if (length == 0 || control) /* U+0080 to U+009F steer a terminal as ESC does */
            buf_add_string(out, "\xef\xbf\xbd");
        else
            buf_add_bytes(out, line.p + at, length);
    }
}

static void add_indent(struct buf *out, size_t indent)
{
    memset(buf_room(out, indent), ' ', indent);
    out->n += indent;
}

static void add_text(struct buf *out, struct span text, size_t indent)
{
    while (text.n > 0) {
        size_t size = text.n;
        struct span line = span_cut(&text, '\n');
        bool ended = line.n < size;
        line.n -= ended && span_ends(line, "\r");
        add_line(out, line);
        if (ended && indent == ONE_LINE) {
            buf_add_string(out, "<br>");
        } else if (text.n > 0) {
            buf_add_string(out, line.n > 0 ? "  \n" : "\n");
            add_indent(out, indent);
        }
    }
}

void markdown_add_text(struct buf *out, struct span text)
{
    add_text(out, text, ONE_LINE);
}

/* A string's lines stay lines, each after the first indented by `indent`. */
static void add_lines(struct buf *out, struct span value, size_t indent)
{
    struct buf scratch = {0};
    struct span text = js_text(value, &scratch);
    add_text(out, text.n > 0 ? text : value, indent); /* an empty string shows its quotes */
    buf_free(&scratch);
}

void markdown_add_inline(struct buf *out, struct span value)
{
    add_lines(out, value, ONE_LINE);
}

/* Blocks: arrays of like objects become tables, and other arrays and objects become lists. */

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
    add_indent(out, indent);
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
    add_indent(out, indent);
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
        add_lines(out, value, indent);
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
    size_t index = 0;
    for (struct js_walk w = js_items(value); js_next(&w); index++) {
        add_indent(out, indent);
        buf_add_char(out, '-');
        if (w.object) {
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
        add_lines(out, value, 0);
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
