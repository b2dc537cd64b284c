/* Expands the `data` of format = compact, by the rules in docs/budgets.md alone. */
#pragma once

#include <assert.h>

#include "normalize/view/columns.h"
#include "json/json.h"

static inline void expand(struct buf *out, struct span value);

/* A name with two or more $ before "columns" loses one. */
static inline void expand_name(struct buf *out, struct span name)
{
    struct buf text = {0};
    js_unquote(&text, name);
    size_t signs = strspn(buf_string(&text), "$");
    bool escaped = signs > 1 && span_is(span_after(buf_span(&text), signs), "columns");
    js_comma(out);
    buf_add_char(out, '"');
    buf_add(out, span_after(name, 1 + escaped));
    buf_add_char(out, ':');
    buf_free(&text);
}

static inline void expand_members(struct buf *out, struct span object)
{
    for (struct js_walk w = js_members(object); js_next(&w);) {
        expand_name(out, w.name);
        expand(out, w.value);
    }
}

static inline void expand_row(struct buf *out, struct span columns, struct span absent,
                              struct span row)
{
    struct js_walk cell = js_elements(row);
    buf_add_char(out, '{');
    for (struct js_walk column = js_elements(columns); js_next(&column);) {
        expand_members(out, column.value);
        if (js_type(column.value) == JS_OBJECT)
            continue;
        struct span name = column.value, nested = SPAN_NONE;
        struct js_walk part = js_elements(column.value);
        bool optional = false, has_cell = js_next(&cell);
        if (js_next(&part))
            name = part.value;
        while (js_next(&part)) {
            optional |= js_is(part.value, "optional");
            nested = js_type(part.value) == JS_ARRAY ? part.value : nested;
        }
        if (optional && (!has_cell || span_equal(cell.value, absent)))
            continue;
        assert(has_cell);
        js_comma(out);
        buf_add(out, name);
        buf_add_char(out, ':');
        if (nested.n > 0 && js_type(cell.value) == JS_ARRAY)
            expand_row(out, nested, absent, cell.value);
        else
            expand(out, cell.value);
    }
    assert(!js_next(&cell));
    buf_add_char(out, '}');
}

static inline void expand(struct buf *out, struct span value)
{
    struct span columns = js_get(value, "$columns");
    if (columns.n > 0 || js_type(value) == JS_ARRAY) {
        buf_add_char(out, '[');
        struct js_walk w = js_elements(columns.n > 0 ? js_get(value, "$rows") : value);
        while (js_next(&w)) {
            js_comma(out);
            if (columns.n > 0)
                expand_row(out, columns, js_get(value, "$absent"), w.value);
            else
                expand(out, w.value);
        }
        buf_add_char(out, ']');
    } else if (js_type(value) == JS_OBJECT) {
        buf_add_char(out, '{');
        expand_members(out, value);
        buf_add_char(out, '}');
    } else {
        buf_add(out, value);
    }
}

/* A table that is copied into a call's arguments reaches the server as the array that it was. */
static inline void check_copied_table(struct span compact, struct span plain)
{
    if (!span_starts(compact, "{\"$columns\":"))
        return;
    struct buf arguments = {0}, expanded = {0};
    buf_printf(&arguments, "{\"a\":%.*s}", SPAN_ARG(compact));
    assert(columns_expand_arguments(&expanded, buf_span(&arguments), SIZE_MAX) == EXPANSION_DONE);
    assert(span_equal(js_get(buf_span(&expanded), "a"), plain));
    buf_free(&arguments);
    buf_free(&expanded);
}
