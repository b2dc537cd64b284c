/* Expands the `data` of format = compact, by the rules in docs/budgets.md alone. */
#pragma once

#include <assert.h>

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

static inline void expand_row(struct buf *out, struct span columns, struct span row)
{
    struct js_walk cell = js_elements(row);
    buf_add_char(out, '{');
    for (struct js_walk column = js_elements(columns); js_next(&column);) {
        expand_members(out, column.value);
        if (js_type(column.value) == JS_STRING) {
            assert(js_next(&cell));
            js_comma(out);
            buf_add(out, column.value);
            buf_add_char(out, ':');
            expand(out, cell.value);
        }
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
                expand_row(out, columns, w.value);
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
