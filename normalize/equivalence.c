#include "normalize/equivalence.h"

#include "json/json.h"

#define EXPONENT_MAX 1000000000

static long exponent_of(struct span text)
{
    long exponent = 0;
    for (size_t i = 0; i < text.n && exponent < EXPONENT_MAX / 10; i++)
        if (text.p[i] >= '0')
            exponent = 10 * exponent + (text.p[i] - '0');
    return span_starts(text, "-") ? -exponent : exponent;
}

/* Writes significant digits and an exponent, so that 4.3e-05 and 0.000043 come out alike. */
static void add_number(struct buf *out, struct span number)
{
    size_t start = out->n, at = 0;
    long exponent = 0;
    for (bool fraction = false; at < number.n && (number.p[at] | 0x20) != 'e'; at++) {
        char c = number.p[at];
        exponent -= fraction;
        fraction |= c == '.';
        if (c > '0' || (c == '0' && out->n > start))
            buf_add_char(out, c);
    }
    for (; out->n > start && out->p[out->n - 1] == '0'; out->n--)
        exponent++;
    if (at < number.n)
        exponent += exponent_of(span_after(number, at + 1));
    buf_printf(out, "e%ld", out->n > start ? exponent : 0);
}

/* Writes a form that equal values share. False if an object in the value has a name twice. */
static bool add_canonical(struct buf *out, struct span value)
{
    struct buf canonical = {0}, duplicate = {0};
    bool clear = js_canonical(&canonical, value, NULL, 0, &duplicate);
    for (size_t at = 0, length; clear && at < canonical.n; at += length) {
        const char *p = canonical.p + at;
        bool number = *p >= '0' && *p <= '9';
        length = number || *p == '"' ? (size_t)(js_skip(p, canonical.p + canonical.n) - p) : 1;
        if (number)
            add_number(out, (struct span){p, length});
        else
            buf_add_bytes(out, p, length);
    }
    buf_free(&canonical);
    buf_free(&duplicate);
    return clear;
}

static bool json_is_equivalent(struct span a, struct span b)
{
    struct buf first = {0}, second = {0};
    bool same = add_canonical(&first, a) && add_canonical(&second, b) &&
                span_equal(buf_span(&first), buf_span(&second));
    buf_free(&first);
    buf_free(&second);
    return same;
}

bool text_is_equivalent(struct span text, struct span value)
{
    struct buf scratch = {0};
    bool same = js_type(value) == JS_STRING && span_equal(js_text(value, &scratch), text);
    scratch.n = 0;
    if (!same && js_parse(text, JS_LENIENT, &scratch).error == JS_OK)
        same =
            span_equal(buf_span(&scratch), value) || json_is_equivalent(buf_span(&scratch), value);
    buf_free(&scratch);
    return same;
}

static bool has_string(struct span json, struct span text)
{
    struct buf scratch = {0};
    const char *end = json.p + json.n;
    bool found = false;
    for (const char *p = json.p; !found && (p = memchr(p, '"', (size_t)(end - p))) != NULL;) {
        struct span string = span_between(p, js_skip(p, end));
        p += string.n;
        scratch.n = 0;
        bool is_name = p < end && *p == ':';
        found = !is_name && string.n > text.n && span_equal(js_text(string, &scratch), text);
    }
    buf_free(&scratch);
    return found;
}

static bool has_member(struct span object, struct span json)
{
    struct buf wanted = {0}, member = {0};
    bool found = false, comparable = add_canonical(&wanted, json);
    for (struct js_walk w = js_members(object); comparable && !found && js_next(&w); member.n = 0)
        found = js_type(w.value) == js_type(json) && add_canonical(&member, w.value) &&
                span_equal(buf_span(&member), buf_span(&wanted));
    buf_free(&wanted);
    buf_free(&member);
    return found;
}

bool text_repeats_part(struct span text, struct span value)
{
    struct buf json = {0};
    bool repeats = value.n > 0 &&
                   (has_string(value, text) || (js_parse(text, JS_LENIENT, &json).error == JS_OK &&
                                                has_member(value, buf_span(&json))));
    buf_free(&json);
    return repeats;
}
