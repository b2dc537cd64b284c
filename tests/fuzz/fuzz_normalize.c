/* Any bytes give strict JSON of bounded size, and an envelope comes back as it went in. */
#include <assert.h>

#include "normalize/normalize.h"
#include "normalize/text/text.h"
#include "tests/fuzz/fuzz.h"
#include "json/json.h"

static bool is_compact(struct span json, unsigned flags)
{
    struct buf compact = {0};
    js_parse(json, flags, &compact);
    bool same = span_equal(buf_span(&compact), json);
    buf_free(&compact);
    return same;
}

static void check_envelope(const struct answer *answer)
{
    struct buf envelope = {0};
    buf_add_string(&envelope, answer->code == 0 ? "{\"success\":true" : "{\"success\":false");
    js_add_member(&envelope, answer->code == 0 ? "data" : "error", answer->payload);
    buf_add_string(&envelope, ",\"meta\":{\"token_estimate\":1}}");

    struct js_scan scan = js_parse(buf_span(&envelope), JS_STRICT, NULL);
    assert(scan.error == JS_OK);
    struct normalized again;
    normalize_body(&again, buf_span(&envelope), 200,
                   &(struct normalize_rules){.detect_errors = true});
    assert(scan.depth > DATA_DEPTH_MAX || (again.answer.code == answer->code &&
                                           span_equal(again.answer.payload, answer->payload)));
    normalized_free(&again);
    buf_free(&envelope);
}

static void check(struct normalized *normalized, size_t size)
{
    const struct answer *answer = &normalized->answer;
    assert(answer->code == 0 || (answer->code >= 400 && answer->code <= 599));
    assert(answer->payload.n > 0 && answer->payload.n <= 32 * size + 70000);
    assert(is_compact(answer->payload, JS_STRICT) && is_compact(answer->upstream, JS_STRICT));
    assert(is_compact(answer->text, JS_STRICT) && is_compact(answer->blocks, JS_ANY_DEPTH));
    check_envelope(answer);
    normalized_free(normalized);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    /* The length picks the settings, so that every input is also a response as it stands. */
    struct normalize_rules rules = {.wrap = size % 16 == 15, .detect_errors = size % 4 == 0};
    struct normalized normalized;
    normalize_body(&normalized, text, size % 32 == 1 ? 500 : 200, &rules);
    check(&normalized, size);

    struct span json = js_parse(text, JS_LENIENT | JS_ANY_DEPTH, NULL).value;
    if (js_type(json) == JS_OBJECT) {
        normalize_result(&normalized, json, &rules);
        check(&normalized, size);
    }
    if (js_get(json, "code").n > 0) {
        normalize_rpc_error(&normalized, json);
        check(&normalized, size);
    }
    return 0;
}
