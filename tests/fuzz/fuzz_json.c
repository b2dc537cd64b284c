/* The JSON scanner: consistent with itself, and with jansson wherever jansson can read the text. */
#include <assert.h>
#include <jansson.h>

#include "tests/fuzz/fuzz.h"
#include "json/json.h"

static json_t *load(struct span text, json_error_t *error)
{
    return json_loadb(text.p, text.n, JSON_DECODE_ANY | JSON_ALLOW_NUL, error);
}

/* What is valid, but has no place in jansson's trees. */
static bool is_beyond_jansson(const json_error_t *error)
{
    enum json_error_code code = json_error_code(error);
    return code == json_error_numeric_overflow || code == json_error_null_byte_in_key ||
           strstr(error->text, "invalid Unicode") != NULL;
}

static void assert_means(struct span text, const json_t *tree)
{
    json_t *other = load(text, NULL);
    assert(json_equal(other, tree));
    json_decref(other);
}

/* Writes the value again by walking it, which must give back compact JSON as it was. */
static void rebuild(struct buf *out, struct span value)
{
    bool object = js_type(value) == JS_OBJECT;
    if (!object && js_type(value) != JS_ARRAY) {
        buf_add(out, value);
        return;
    }
    buf_add_char(out, value.p[0]);
    for (struct js_walk w = object ? js_members(value) : js_elements(value); js_next(&w);) {
        js_comma(out);
        buf_add(out, w.name);
        buf_add_bytes(out, ":", object);
        rebuild(out, w.value);
    }
    buf_add_char(out, value.p[value.n - 1]);
}

static void check_compact(struct span compact, const json_t *tree)
{
    struct buf again = {0}, indented = {0}, canonical = {0}, duplicate = {0};
    rebuild(&again, compact);
    assert(span_equal(buf_span(&again), compact));

    again.n = 0;
    js_indent(&indented, compact);
    assert(js_parse(buf_span(&indented), JS_STRICT, &again).error == JS_OK);
    assert(span_equal(buf_span(&again), compact));

    bool clear = js_canonical(&canonical, compact, NULL, 0, &duplicate);
    if (tree != NULL)
        assert_means(compact, tree);
    if (tree != NULL && clear)
        assert_means(buf_span(&canonical), tree);
    buf_free(&again);
    buf_free(&indented);
    buf_free(&canonical);
    buf_free(&duplicate);
}

static void check_quoting(struct span text)
{
    struct buf quoted = {0}, unquoted = {0};
    js_quote(&quoted, text);
    assert(js_parse(buf_span(&quoted), JS_STRICT, NULL).error == JS_OK);
    js_unquote(&unquoted, buf_span(&quoted));
    assert(span_equal(buf_span(&unquoted), text) || span_contains(buf_span(&unquoted), "\uFFFD"));
    buf_free(&quoted);
    buf_free(&unquoted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    struct buf compact = {0};
    enum js_error strict = js_parse(text, JS_STRICT, NULL).error;
    enum js_error lenient = js_parse(text, JS_LENIENT, &compact).error;
    assert(strict != JS_OK || lenient == JS_OK);
    assert((lenient == JS_OK) == (compact.n > 0));

    json_error_t error;
    json_t *tree = load(text, &error);
    if (tree == NULL)
        assert(strict != JS_OK || is_beyond_jansson(&error));
    else /* jansson passes over a NUL byte that follows a number or a literal */
        assert(strict != JS_SYNTAX || memchr(data, '\0', size) != NULL);
    if (lenient == JS_OK)
        check_compact(buf_span(&compact), tree);
    check_quoting(text);
    json_decref(tree);
    buf_free(&compact);
    return 0;
}
