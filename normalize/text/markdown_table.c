#include "normalize/text/markdown_table.h"

#include "normalize/text/scalar.h"
#include "json/json.h"

/* for (struct cells c = cells_of(line, scratch); next_cell(&c);) visits each c.text. */
struct cells {
    struct span rest, text;
    struct buf *scratch;
};

struct columns {
    struct buf names; /* "name": for each, end to end */
    size_t *ends;     /* where each ends in `names` */
    size_t count;
    size_t reached; /* how many of them the widest row filled */
    bool has_identifier;
    struct buf scratch;
};

static struct cells cells_of(struct span line, struct buf *scratch)
{
    line = span_trim(line);
    return (struct cells){span_after(line, span_starts(line, "|")), SPAN_NONE, scratch};
}

static bool next_cell(struct cells *cells)
{
    if (cells->rest.n == 0)
        return false;
    struct span part = span_cut(&cells->rest, '|');
    cells->scratch->n = 0;
    /* A backslash before the bar that we cut at makes that bar a part of the cell. */
    while (span_ends(part, "\\") && cells->rest.p > part.p + part.n) {
        buf_add_bytes(cells->scratch, part.p, part.n - 1);
        buf_add_char(cells->scratch, '|');
        part = span_cut(&cells->rest, '|');
    }
    if (cells->scratch->n > 0) {
        buf_add(cells->scratch, part);
        part = buf_span(cells->scratch);
    }
    cells->text = span_trim(part);
    return true;
}

static void read_header(struct columns *columns, struct span header, struct name_builder *builder)
{
    struct name_set names = {0};
    size_t bars = 0;
    for (size_t i = 0; i < header.n; i++)
        bars += header.p[i] == '|';
    columns->ends = xcalloc(bars + 1, sizeof *columns->ends);
    for (struct cells c = cells_of(header, &columns->scratch); next_cell(&c);) {
        struct span name = member_name(builder, c.text);
        name_set_write(&names, &columns->names, name.n > 0 ? name : SPAN("_column"), 0);
        columns->has_identifier |= key_has_identifier(c.text);
        columns->ends[columns->count++] = columns->names.n;
    }
    name_set_free(&names);
}

/* Writes the cells that are left as an array. */
static void write_cells(struct buf *out, struct cells *cells,
                        void (*write)(struct buf *, struct span))
{
    buf_add_char(out, '[');
    while (next_cell(cells)) {
        js_comma(out);
        write(out, cells->text);
    }
    buf_add_char(out, ']');
}

/* Returns how many bytes of names it wrote. */
static size_t write_row(struct buf *out, struct cells *cells, struct columns *columns)
{
    size_t filled = 0, at = 0;
    buf_add_char(out, '{');
    for (; filled < columns->count && next_cell(cells); at = columns->ends[filled++]) {
        js_comma(out);
        struct span name = {columns->names.p + at, columns->ends[filled] - at};
        buf_add(out, name);
        scalar_write_member(out, (struct span){name.p + 1, name.n - strlen("\"\":")}, cells->text);
    }
    if (cells->rest.n > 0) {
        js_comma(out);
        buf_add(out, SPAN("\"_extra\":"));
        write_cells(out, cells, scalar_write);
    }
    buf_add_char(out, '}');
    columns->reached = filled > columns->reached ? filled : columns->reached;
    return at;
}

/* Writes objects, or arrays without a budget. False, with nothing written, if it runs out. */
static bool write_rows(struct buf *out, struct span rows, struct columns *columns,
                       size_t *name_budget)
{
    size_t start = out->n;
    buf_add_char(out, '[');
    while (rows.n > 0) {
        struct cells cells = cells_of(span_cut(&rows, '\n'), &columns->scratch);
        js_comma(out);
        if (name_budget == NULL) {
            write_cells(out, &cells, scalar_write);
            continue;
        }
        size_t spent = write_row(out, &cells, columns);
        if (spent > *name_budget) {
            out->n = start;
            columns->reached = 0;
            return false;
        }
        *name_budget -= spent;
    }
    buf_add_char(out, ']');
    return true;
}

bool object_add_table(struct object *object, const struct block *table,
                      struct name_builder *builder, size_t *name_budget)
{
    struct columns columns = {0};
    read_header(&columns, table->line, builder);
    struct buf *out = object_unlabelled(object, SPAN("_table"));
    if (!write_rows(out, table->value, &columns, name_budget))
        write_rows(out, table->value, &columns, NULL);
    /* Keep the header if some column appears in no row. */
    if (columns.reached < columns.count) {
        struct cells header = cells_of(table->line, &columns.scratch);
        write_cells(object_member(object, SPAN("_columns")), &header, js_quote);
    }
    free(columns.ends);
    buf_free(&columns.names);
    buf_free(&columns.scratch);
    return !columns.has_identifier;
}
