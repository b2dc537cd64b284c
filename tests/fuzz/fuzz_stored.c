/* The two ways in which a stored part is shortened. Each restores what it was given, and reading
 * stays within any bytes. The first line of an input is also the prefix for compressing the rest.
 */
#include <assert.h>

#include "cache/abbreviation.h"
#include "cache/original.h"
#include "tests/fuzz/fuzz.h"

static void try_abbreviation(struct span text)
{
    struct buf abbreviated = {0}, expanded = {0};
    abbreviation_expand(&expanded, text);
    if (abbreviation_is_possible(text)) {
        expanded.n = 0;
        abbreviation_write(&abbreviated, text);
        abbreviation_expand(&expanded, buf_span(&abbreviated));
        assert(abbreviated.n <= text.n && span_equal(buf_span(&expanded), text));
    }
    buf_free(&abbreviated);
    buf_free(&expanded);
}

static void try_original(struct span text, struct span prefix)
{
    struct buf compressed = {0}, restored = {0};
    if (original_decompress(&restored, text, prefix, prefix.n))
        assert(restored.n == prefix.n);
    original_compress(&compressed, text, prefix);
    assert(!original_decompress(&restored, buf_span(&compressed), prefix, text.n + 1));
    restored.n = 0;
    assert(original_decompress(&restored, buf_span(&compressed), prefix, text.n));
    assert(span_equal(buf_span(&restored), text));
    buf_free(&compressed);
    buf_free(&restored);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    try_abbreviation(text);
    struct span prefix = span_cut(&text, '\n');
    try_original(text, prefix);
    return 0;
}
