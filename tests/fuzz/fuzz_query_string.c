/* The first line of an input is the query string of a REST call, and the rest is the tool's input
 * schema. They give either strict JSON or a reason. */
#include <assert.h>

#include "proxy/frontend/paths.h"
#include "proxy/frontend/rest/query_string.h"
#include "tests/fuzz/fuzz.h"
#include "json/json.h"

static void try_percent_encoding(struct span text)
{
    struct buf encoded = {0}, decoded = {0};
    url_encode(&encoded, text);
    assert(!span_contains(buf_span(&encoded), "/") && !span_contains(buf_span(&encoded), "?"));
    url_decode(&decoded, buf_span(&encoded));
    assert(span_equal(buf_span(&decoded), text));
    buf_free(&encoded);
    buf_free(&decoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span rest = {(const char *)data, size}, sent = span_cut(&rest, '\n');
    if (sent.n <= HTTP_HEAD_MAX)
        try_percent_encoding(sent);

    struct query_string query = {0};
    struct call_options options = {0};
    struct buf schema = {0}, arguments = {0}, why = {0};
    js_parse(rest, JS_LENIENT, &schema);
    buf_add_char(&arguments, '{');
    if (query_string_read(&query, sent, &options, &why) &&
        query_string_write_members(&query, buf_span(&schema), &arguments, &why)) {
        buf_add_char(&arguments, '}');
        assert(js_parse(buf_span(&arguments), JS_ANY_DEPTH, NULL).error == JS_OK);
    } else {
        assert(why.n > 0);
    }
    query_string_free(&query);
    buf_free(&schema);
    buf_free(&arguments);
    buf_free(&why);
    return 0;
}
