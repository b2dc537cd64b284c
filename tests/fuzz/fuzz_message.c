/* A line that a child wrote: the messages within it, the headers that repeat their values, and what
 * is logged of it. */
#include <assert.h>

#include "config/redact.h"
#include "proxy/rpc/mcp_headers.h"
#include "proxy/rpc/message.h"
#include "proxy/upstream/session/capabilities.h"
#include "proxy/upstream/transport/inbox.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "s3cret/word"

static void try_header(void *context, struct span name, struct span value)
{
    (void)context;
    (void)name;
    int64_t number;
    if (js_type(value) != JS_STRING && js_type(value) != JS_TRUE && !js_to_int(value, &number))
        return;
    struct buf header = {0};
    mcp_header_encode(&header, value);
    for (size_t i = 0; i < header.n; i++)
        assert((header.p[i] >= ' ' && header.p[i] <= '~') || header.p[i] == '\t');
    assert(mcp_header_matches(buf_span(&header), value));
    buf_free(&header);
}

static void try_description(struct span result, enum era from, enum era to)
{
    struct buf out = {0};
    capabilities_describe(&out, result, from, to);
    assert(js_parse(buf_span(&out), JS_ANY_DEPTH, NULL).error == JS_OK);
    buf_free(&out);
}

static void try_message(struct span value, struct span line)
{
    struct rpc_message message = rpc_read(value);
    assert((message.kind == RPC_INVALID) == (message.fault != NULL));
    if (message.kind == RPC_REQUEST || message.kind == RPC_NOTIFICATION)
        assert(js_type(message.method) == JS_STRING);

    struct span schema = js_get(message.params, "inputSchema");
    if (mcp_header_schema_flaw(schema) == NULL)
        mcp_header_each_param(schema, js_get(message.params, "arguments"), try_header, NULL);
    mcp_header_matches(line, js_get(message.params, "name"));
    try_description(message.result, ERA_LEGACY, ERA_MODERN);
    try_description(message.result, ERA_MODERN, ERA_LEGACY);
}

static void try_redaction(struct span line)
{
    struct strings secrets = {0};
    struct buf logged = {0};
    redact_add_secret(&secrets, SPAN(SECRET));
    redact(&logged, line, line.n % 2 == 0, &secrets);
    assert(!span_contains(buf_span(&logged), SECRET));
    strings_free(&secrets);
    buf_free(&logged);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span line = {(const char *)data, size};
    struct buf json = {0};
    if (js_parse(line, JS_LENIENT, &json).error == JS_OK) {
        try_message(buf_span(&json), line);
    } else {
        assert(extract_messages(line, &json).n <= line.n);
        assert(json.n == 0 || js_parse(buf_span(&json), JS_ANY_DEPTH, NULL).error == JS_OK);
        for (struct js_walk w = js_elements(buf_span(&json)); js_next(&w);)
            try_message(w.value, line);
    }
    try_redaction(line);
    buf_free(&json);
    return 0;
}
