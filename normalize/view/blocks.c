#include "normalize/view/blocks.h"

#include "json/json.h"

struct span block_text(struct span block)
{
    struct span type = js_get(block, "type"), text = SPAN_NONE;
    if (js_is(type, "text"))
        text = js_get(block, "text");
    else if (js_is(type, "resource"))
        text = js_get(js_get(block, "resource"), "text");
    return js_type(text) == JS_STRING ? text : SPAN_NONE;
}

size_t blocks_tokens(struct span blocks, const struct counter *counter, size_t limit)
{
    size_t total = 0;
    for (struct js_walk w = js_elements(blocks); total <= limit && js_next(&w);) {
        struct span text = block_text(w.value);
        if (text.n > 0)
            total += tokens_count_up_to(counter, text, limit);
    }
    return total <= limit ? total : SIZE_MAX;
}

void blocks_add_text_resources(struct buf *out, struct span blocks)
{
    size_t start = out->n;
    for (struct js_walk w = js_elements(blocks); js_next(&w);) {
        if (block_text(w.value).n > 0) {
            buf_add_char(out, out->n == start ? '[' : ',');
            buf_add(out, w.value);
        }
    }
    if (out->n > start)
        buf_add_char(out, ']');
}

struct span layout_shared_annotations(struct span layout)
{
    struct span shared = SPAN_NONE;
    for (struct js_walk w = js_elements(layout); js_next(&w);) {
        if (!js_is(js_get(w.value, "type"), "text"))
            continue;
        struct span own = js_get(w.value, "annotations");
        if (own.n == 0 || (shared.n > 0 && !span_equal(own, shared)))
            return SPAN_NONE;
        shared = own;
    }
    return shared;
}
