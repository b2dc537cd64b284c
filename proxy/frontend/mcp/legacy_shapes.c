/*
 * 2026-07-28 lets schemas and structuredContent be any JSON. Older clients check for objects, and
 * refuse a whole list or result for one value that is none. These write what they accept. No I/O.
 */
#include "proxy/frontend/mcp/revision.h"

static void add_name(struct buf *out, struct span name)
{
    js_comma(out);
    buf_add(out, name);
    buf_add_char(out, ':');
}

/* The schemas `true` and `false` have equivalents that are objects. */
static void write_properties(struct buf *out, struct span properties)
{
    buf_add_char(out, '{');
    for (struct js_walk w = js_members(properties); js_next(&w);) {
        add_name(out, w.name);
        if (js_type(w.value) == JS_TRUE)
            buf_add_string(out, "{}");
        else
            buf_add(out, js_type(w.value) == JS_FALSE ? SPAN("{\"not\":{}}") : w.value);
    }
    buf_add_char(out, '}');
}

static void write_schema(struct buf *out, struct span schema)
{
    buf_add_char(out, '{');
    for (struct js_walk w = js_members(schema); js_next(&w);) {
        add_name(out, w.name);
        if (js_is(w.name, "properties") && js_type(w.value) == JS_OBJECT)
            write_properties(out, w.value);
        else
            buf_add(out, w.value);
    }
    if (js_get(schema, "type").n == 0) /* arguments are an object in any case */
        js_add_member(out, "type", SPAN("\"object\""));
    buf_add_char(out, '}');
}

static void write_tool(struct buf *out, struct span tool)
{
    buf_add_char(out, '{');
    for (struct js_walk w = js_members(tool); js_next(&w);) {
        bool is_output = js_is(w.name, "outputSchema");
        if (is_output && !js_is(js_get(w.value, "type"), "object"))
            continue;
        add_name(out, w.name);
        if (is_output || (js_is(w.name, "inputSchema") && js_type(w.value) == JS_OBJECT))
            write_schema(out, w.value);
        else
            buf_add(out, w.value);
    }
    buf_add_char(out, '}');
}

void legacy_write_tools(struct buf *out, struct span tools)
{
    buf_add_char(out, '[');
    for (struct js_walk w = js_elements(tools); js_next(&w);) {
        js_comma(out);
        write_tool(out, w.value);
    }
    buf_add_char(out, ']');
}
