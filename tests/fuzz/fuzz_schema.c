/* What reads a tool's definition. An input is a tool, with one of its results as the member
 * `value`. Whatever the schema says, a cut value stays JSON, and an uncut one stays as it is. */
#include <assert.h>

#include "normalize/conform.h"
#include "normalize/equivalence.h"
#include "normalize/tool_traits.h"
#include "proxy/frontend/mcp/revision.h"
#include "tests/fuzz/fuzz.h"
#include "json/json.h"

/* Keeps the first `count` elements or members of each array and object, as a budget might. */
static void write_cut(struct buf *out, struct span value, size_t count)
{
    bool is_object = js_type(value) == JS_OBJECT;
    if (!is_object && js_type(value) != JS_ARRAY) {
        buf_add(out, value);
        return;
    }
    buf_add_char(out, is_object ? '{' : '[');
    struct js_walk w = is_object ? js_members(value) : js_elements(value);
    for (size_t i = 0; i < count && js_next(&w); i++) {
        js_comma(out);
        if (is_object) {
            buf_add(out, w.name);
            buf_add_char(out, ':');
        }
        write_cut(out, w.value, count);
    }
    buf_add_char(out, is_object ? '}' : ']');
}

static void try_conform(struct span schema, struct span whole, size_t count)
{
    struct buf cut = {0}, out = {0};
    write_cut(&cut, whole, count);
    conform_cut(&out, schema, whole, buf_span(&cut));
    assert(js_parse(buf_span(&out), JS_STRICT, NULL).error == JS_OK);
    assert(cut.n < whole.n || span_equal(buf_span(&out), whole));
    out.n = 0;
    assert(!conform_write_schema(&out, schema) ||
           js_parse(buf_span(&out), JS_ANY_DEPTH, NULL).error == JS_OK);
    buf_free(&cut);
    buf_free(&out);
}

static void try_legacy_list(struct span tool)
{
    struct buf tools = {0}, out = {0};
    buf_add_char(&tools, '[');
    buf_add(&tools, tool);
    buf_add_char(&tools, ']');
    legacy_write_tools(&out, buf_span(&tools));
    assert(js_parse(buf_span(&out), JS_ANY_DEPTH, NULL).error == JS_OK);
    buf_free(&tools);
    buf_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buf json = {0};
    js_parse((struct span){(const char *)data, size}, JS_LENIENT, &json);
    struct span tool = buf_span(&json), value = js_get(tool, "value");
    if (value.n > 0) {
        tool_traits_of(tool);
        try_legacy_list(tool);
        try_conform(js_get(tool, "outputSchema"), value, size % 4);
        text_is_equivalent(js_get(tool, "text"), value);
        text_repeats_part(js_get(tool, "text"), value);
    }
    buf_free(&json);
    return 0;
}
