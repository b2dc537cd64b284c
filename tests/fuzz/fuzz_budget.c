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
    bool kept_whole = !error && data[2] & 32;
    if (kept_whole) {
        buf_add_string(&payload, "{\"_text\":");
        js_quote(&payload, text);
        buf_add_char(&payload, '}');
    } else {
        add_payload(&payload, text, error);
    }
    struct answer answer = {error ? 502 : 0, FORMAT_TEXT, buf_span(&payload)};
    answer.upstream = extra ? answer.payload : SPAN_NONE;

    struct client c = client_of(&answer, (size_t)data[0] * 5);
    c.options.counter.model = (enum model)(data[1] % (MODEL_GEMINI + 1));
    c.options.format = markdown ? VIEW_MARKDOWN : data[2] & 16 ? VIEW_COMPACT : VIEW_JSON;
    c.options.text_as_blocks = kept_whole;
    if (unstored)
        c.options.write_cursor = NULL;
    read_answer(&c);
    read_forged(&c, span_after(knobs, 3));
    buf_free(&payload);
    return 0;
}
