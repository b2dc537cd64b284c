/* Counting tokens. An input is the end of a .tiktoken file, then "#", then a text to count. */
#include <assert.h>
#include <sodium.h>

#include "normalize/view/tokens.h"
#include "tests/fuzz/fuzz.h"

/* A file is refused unless it has a token for each byte, which no mutation would find. */
static void add_single_bytes(struct buf *file)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        char base64[sizeof "AA=="];
        sodium_bin2base64(base64, sizeof base64, &(uint8_t){(uint8_t)byte}, 1,
                          sodium_base64_VARIANT_ORIGINAL);
        buf_printf(file, "%s %u\n", base64, byte);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    struct buf file = {0}, why = {0};
    add_single_bytes(&file);
    buf_add(&file, span_cut(&text, '#'));
    struct vocabulary *vocabulary =
        vocabulary_new((enum encoding)(size % ENCODING_COUNT), buf_span(&file), &why);
    assert((vocabulary == NULL) == (why.n > 0));
    if (vocabulary != NULL) {
        size_t count = vocabulary_count(vocabulary, text);
        assert(count <= text.n && (count == 0) == (text.n == 0));
        vocabulary_free(vocabulary);
    }
    struct counter estimating = {.model = (enum model)(size % (MODEL_GEMINI + 1))};
    assert((tokens_count(&estimating, text) == 0) == (text.n == 0));
    buf_free(&file);
    buf_free(&why);
    return 0;
}
