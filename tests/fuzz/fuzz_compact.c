/* format = compact: expanding it by the documented rules restores each byte of any JSON. */
#include "normalize/view/columns.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/view/expand.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buf json = {0}, compact = {0}, expanded = {0};
    if (js_parse((struct span){(const char *)data, size}, JS_LENIENT, &json).error == JS_OK) {
        columns_write(&compact, buf_span(&json));
        assert(js_parse(buf_span(&compact), JS_ANY_DEPTH, NULL).error == JS_OK);
        expand(&expanded, buf_span(&compact));
        assert(span_equal(buf_span(&expanded), buf_span(&json)));
        check_copied_table(buf_span(&compact), buf_span(&json));
    }
    buf_free(&json);
    buf_free(&compact);
    buf_free(&expanded);
    return 0;
}
