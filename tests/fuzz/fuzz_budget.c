/*
 * Budgets. The first line of an input picks the options, and is also tried as a forged place; the
 * rest is the answer. Text that is no JSON becomes a string, or the message of an error.
 */
#include "tests/unit/view/rebuild.h"

#define INPUT_MAX 16384 /* rebuilding recurses once for each run */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_payload(struct buf *out, struct span text, bool error)
{
    bool json = js_parse(text, JS_LENIENT, NULL).error == JS_OK;
    if (error)
        buf_printf(out, "{\"code\":502,\"message\":%s", json ? "\"no\",\"details\":" : "");
    if (json)
        js_parse(text, JS_LENIENT, out);
    else
        js_quote(out, text);
    if (error)
        buf_add_char(out, '}');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size}, knobs = span_cut(&text, '\n');
    if (knobs.n < 3 || size > INPUT_MAX)
        return 0;
    bool error = data[2] & 1, markdown = data[2] & 2, unstored = data[2] & 4, extra = data[2] & 8;

    struct buf payload = {0};
    add_payload(&payload, text, error);
    struct answer answer = {.code = error ? 502 : 0, .payload = buf_span(&payload)};
    answer.upstream = extra ? answer.payload : SPAN_NONE;

    struct client c = client_of(&answer, (size_t)data[0] * 5);
    c.options.counter.model = (enum model)(data[1] % (MODEL_GEMINI + 1));
    c.options.format = markdown ? VIEW_MARKDOWN : data[2] & 16 ? VIEW_COMPACT : VIEW_JSON;
    if (unstored)
        c.options.write_cursor = NULL;
    read_answer(&c);
    read_forged(&c, span_after(knobs, 3));
    buf_free(&payload);
    return 0;
}
