/* Queries. The first line of an input is a query, or after "/" a pattern; the rest is JSON. */
#include <assert.h>

#include "query/grep.h"
#include "query/query.h"
#include "tests/fuzz/fuzz.h"
#include "json/json.h"

static void check_result(const struct query_result *result, struct span source)
{
    if (result->error.kind != QUERY_OK) {
        assert(result->json.n == 0 && result->error.message[0] != '\0');
        assert(result->error.position >= 1 && result->error.position <= source.n + 1);
        return;
    }
    struct buf compact = {0};
    assert(js_parse(buf_span(&result->json), JS_STRICT, &compact).error == JS_OK);
    assert(span_equal(buf_span(&compact), buf_span(&result->json)));
    buf_free(&compact);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size}, source = span_cut(&text, '\n');
    struct span json = js_parse(text, JS_STRICT, NULL).value;
    if (json.n == 0)
        json =
            SPAN("{\"a\": [{\"b\": 1.5, \"c\": \"x\\ny\"}, {\"b\": -2e3}, [null]], \"d\": \"é\"}");

    struct query_result result = {0};
    if (span_starts(source, "/")) {
        grep_run(span_after(source, 1), size % 3, json, SPAN_NONE, &result);
    } else {
        struct query *query = query_new(source, &result.error);
        if (query != NULL)
            query_run(query, json, &result);
        query_free(query);
    }
    check_result(&result, source);
    query_result_free(&result);
    return 0;
}
