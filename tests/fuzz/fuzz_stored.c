/* Compressing a stored part restores what it was given, and reading stays within any bytes. The
 * first line of an input is the prefix for the rest. */
#include <assert.h>

#include "proxy/core/entry/compress.h"
#include "tests/fuzz/fuzz.h"

static void try_prefix(struct span text, struct span prefix)
{
    struct buf compressed = {0}, restored = {0};
    if (decompress_against(&restored, text, prefix, prefix.n))
        assert(restored.n == prefix.n);
    compress_against(&compressed, text, prefix);
    assert(!decompress_against(&restored, buf_span(&compressed), prefix, text.n + 1));
    restored.n = 0;
    assert(decompress_against(&restored, buf_span(&compressed), prefix, text.n));
    assert(span_equal(buf_span(&restored), text));
    buf_free(&compressed);
    buf_free(&restored);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    struct span prefix = span_cut(&text, '\n');
    try_prefix(text, prefix);
    return 0;
}
