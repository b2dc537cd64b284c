#include "proxy/upstream/transport/mixed_line.h"

#include "proxy/rpc/message.h"

enum { TRAILING_MAX = 16 };

/* A server may log what it receives, so only the methods that no client sends are believed. */
static bool is_servers_message(struct span value)
{
    static const char *const methods[] = {
        "\"sampling/",
        "\"elicitation/",
        "\"roots/list\"",
        "\"notifications/progress\"",
        "\"notifications/message\"",
        "\"notifications/tools/",
        "\"notifications/prompts/",
        "\"notifications/resources/",
        "\"notifications/tasks/",
        "\"notifications/subscriptions/",
    };
    struct rpc_message message = rpc_read(value);
    for (size_t i = 0; message.kind != RPC_INVALID && i < COUNT(methods); i++)
        if (span_starts(message.method, methods[i]))
            return true;
    return message.kind == RPC_RESPONSE;
}

static bool is_escaped(struct span text, size_t at)
{
    size_t start = at;
    while (start > 0 && text.p[start - 1] == '\\')
        start--;
    return (at - start) % 2 == 1;
}

/* The object that ends the text, or absent. It is found from the back, because what precedes it may
 * hold any braces and quotation marks. */
static struct span last_object(struct span text)
{
    size_t depth = 0;
    bool in_string = false;
    for (size_t at = span_ends(text, "}") ? text.n : 0; at-- > 0;) {
        char c = text.p[at];
        if (c == '"' && !is_escaped(text, at))
            in_string = !in_string;
        else if (!in_string && c == '}')
            depth++;
        else if (!in_string && c == '{' && --depth == 0)
            return js_parse(span_after(text, at), JS_LENIENT | JS_ANY_DEPTH, NULL).value;
    }
    return SPAN_NONE;
}

static void add_message(struct buf *batch, struct span message)
{
    buf_add_char(batch, batch->n == 0 ? '[' : ',');
    js_parse(message, JS_LENIENT | JS_ANY_DEPTH, batch);
}

struct span extract_messages(struct span line, struct buf *batch)
{
    struct span rest = span_trim(line), found, trailing[TRAILING_MAX];
    while (is_servers_message(found = js_scan(rest, JS_LENIENT | JS_ANY_DEPTH, NULL).value)) {
        add_message(batch, found);
        rest = span_trim(span_after(rest, found.n));
    }
    size_t count = 0;
    while (count < TRAILING_MAX && is_servers_message(found = last_object(rest))) {
        trailing[count++] = found;
        rest = span_trim(span_between(rest.p, found.p));
    }
    while (count > 0)
        add_message(batch, trailing[--count]);
    if (batch->n > 0)
        buf_add_char(batch, ']');
    return rest;
}
