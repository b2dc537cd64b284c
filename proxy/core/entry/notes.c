#include "proxy/core/entry/notes.h"

#include "json/json.h"

#define WARNING "Warning from ergo-mcp-proxy: "

/* The inside of a JSON string, or any other value as it is. */
static void add_bare(struct buf *out, const char *before, struct span value)
{
    buf_add_string(out, before);
    buf_add(out, js_type(value) == JS_STRING ? (struct span){value.p + 1, value.n - 2} : value);
}

static void write_cut(struct buf *out, struct span omitted)
{
    buf_add_string(out, "Cut to fit max_tokens.");
    for (struct js_walk w = js_elements(omitted); js_next(&w);) {
        struct span cursor = js_get(w.value, "cursor");
        add_bare(out, " '", js_get(w.value, "path"));
        add_bare(out, "' shows ", js_get(w.value, "shown"));
        add_bare(out, " of ", js_get(w.value, "total"));
        if (cursor.n > 0)
            add_bare(out, "; for the rest, call proxy_read_more with the cursor ", cursor);
        else
            add_bare(out, "; ", js_get(w.value, "note"));
    }
}

/* A hit's note is paid for on every hit, so it is as short as it can be. */
static void write_age(struct buf *out, const struct notes *notes)
{
    buf_add(out, notes->stale ? SPAN(WARNING "the server is failing, so this is an earlier answer "
                                             "and may be out of date. It is stale, from ")
                              : SPAN("Cached "));
    buf_add_uint(out, notes->age_s);
    buf_add(out, notes->stale ? SPAN("s ago.") : SPAN("s ago; see _refresh"));
}

void notes_write(struct buf *out, const struct notes *notes)
{
    size_t start = out->n;
    if (notes->suspect != NULL)
        buf_printf(out, WARNING "%s.", notes->suspect);
    if (notes->stale || notes->cached) {
        buf_add(out, out->n > start ? SPAN(" ") : SPAN_NONE);
        write_age(out, notes);
    }
    if (notes->cut.n > 0) {
        buf_add(out, out->n > start ? SPAN(" ") : SPAN_NONE);
        write_cut(out, notes->cut);
    }
}
