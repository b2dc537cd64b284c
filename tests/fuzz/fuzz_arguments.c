/* Tables in a call's arguments: what reaches the server is valid JSON within the limit. */
#include <assert.h>

#include "normalize/view/columns.h"
#include "tests/fuzz/fuzz.h"
#include "json/json.h"

#define LIMIT 65536
#define FLAGS (JS_LENIENT | JS_ANY_DEPTH)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span arguments = js_parse((struct span){(const char *)data, size}, FLAGS, NULL).value;
    struct buf expanded = {0};
    if (columns_expand_arguments(&expanded, arguments, LIMIT) == EXPANSION_DONE) {
        assert(expanded.n <= LIMIT);
        assert(js_type(js_parse(buf_span(&expanded), FLAGS, NULL).value) == JS_OBJECT);
    } else {
        assert(expanded.n == 0);
    }
    buf_free(&expanded);
    return 0;
}
