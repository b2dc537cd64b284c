/* Finding and copying the parts of JSON that is known to be valid. */
#include "json/json.h"

#include "json/plain.h"

enum js_type js_type(struct span value)
{
    if (value.n == 0)
        return JS_NONE;
    switch (value.p[0]) {
    case '{':
        return JS_OBJECT;
    case '[':
        return JS_ARRAY;
    case '"':
        return JS_STRING;
    case 't':
        return JS_TRUE;
    case 'f':
        return JS_FALSE;
    case 'n':
        return JS_NULL;
    default:
        return JS_NUMBER;
    }
}

/* Finds the next quote, skipping those after exactly one backslash, which are common when a string
 * holds JSON. Reads up to two bytes before `p`. */
static inline const char *next_quote(const char *p, const char *end)
{
    for (; end - p >= (ptrdiff_t)sizeof(block); p += sizeof(block)) {
        unsigned quotes = block_bits((block_at(p) == '"') &
                                     ((block_at(p - 1) != '\\') | (block_at(p - 2) == '\\')));
        if (quotes != 0)
            return p + lowest_bit(quotes);
    }
    while (p < end && *p != '"')
        p++;
    return p;
}

/* The end of the string that `p` lies in. Reads up to two bytes before `p`. */
static inline const char *finish_string(const char *p, const char *end)
{
    for (; (p = next_quote(p, end)) < end; p++) {
        const char *escapes = p;
        while (escapes[-1] == '\\')
            escapes--;
        if ((p - escapes) % 2 == 0)
            return p + 1;
    }
    return end;
}

static inline const char *skip_string(const char *p, const char *end)
{
    if (end - p <= 2 || p[1] == '"')
        return end - p <= 2 ? end : p + 2;
    return finish_string(p + 2, end);
}

static const int8_t depth_steps[256] = {['{'] = 1, ['['] = 1, ['}'] = -1, [']'] = -1};

/* Follows the brackets in the block at `p`, which is outside any string. Returns where to go on:
 * outside any string again, and right after the bracket if one has brought `depth` to 0. */
static inline const char *skip_block(const char *p, const char *end, ptrdiff_t *depth)
{
    block bytes = block_at(p), braces = bytes | ('{' - '[');
    /* Counting quotes tells where the strings are only up to the first backslash. */
    unsigned length = lowest_bit(block_bits(bytes == '\\') | 1U << sizeof bytes);
    unsigned in_string = block_bits(bytes == '"');
    in_string ^= in_string << 1;
    in_string ^= in_string << 2;
    in_string ^= in_string << 4;
    in_string ^= in_string << 8;
    unsigned brackets =
        block_bits((braces == '{') | (braces == '}')) & ~in_string & ((1U << length) - 1);
    for (; brackets != 0; brackets &= brackets - 1) {
        const char *bracket = p + lowest_bit(brackets);
        if ((*depth += depth_steps[(uint8_t)*bracket]) == 0)
            return bracket + 1;
    }
    return in_string << 1 >> length & 1 ? finish_string(p + length, end) : p + length;
}

static const char *skip_container(const char *p, const char *end)
{
    ptrdiff_t depth = 0;
    do {
        if (end - p >= (ptrdiff_t)sizeof(block) && *p != '\\')
            p = skip_block(p, end, &depth);
        else if (*p == '"')
            p = skip_string(p, end);
        else
            depth += depth_steps[(uint8_t)*p++];
    } while (depth > 0 && p < end);
    return p;
}

const char *js_skip(const char *p, const char *end)
{
    if (*p == '"')
        return skip_string(p, end);
    if (*p == '{' || *p == '[')
        return skip_container(p, end);
    while (p < end && *p != ',' && *p != '}' && *p != ']' && !is_blank(*p))
        p++;
    return p;
}

static struct js_walk walk_of(struct span value, enum js_type type)
{
    if (js_type(value) != type)
        return (struct js_walk){0};
    return (struct js_walk){
        .at = value.p + 1, .end = value.p + value.n - 1, .object = type == JS_OBJECT};
}

struct js_walk js_members(struct span object)
{
    return walk_of(object, JS_OBJECT);
}

struct js_walk js_elements(struct span array)
{
    return walk_of(array, JS_ARRAY);
}

static struct span next_value(struct js_walk *w)
{
    while (w->at < w->end && (is_blank(*w->at) || *w->at == ',' || *w->at == ':'))
        w->at++;
    if (w->at >= w->end)
        return SPAN_NONE;
    const char *start = w->at;
    w->at = js_skip(start, w->end);
    return span_between(start, w->at);
}

struct js_walk js_items(struct span container)
{
    return js_type(container) == JS_OBJECT ? js_members(container) : js_elements(container);
}

bool js_next(struct js_walk *w)
{
    if (w->object)
        w->name = next_value(w);
    w->value = next_value(w);
    return w->value.n > 0;
}

struct span js_get(struct span object, const char *name)
{
    for (struct js_walk w = js_members(object); js_next(&w);)
        if (js_is(w.name, name))
            return w.value;
    return SPAN_NONE;
}

bool js_is_empty(struct span value)
{
    enum js_type type = js_type(value);
    return (type != JS_ARRAY && type != JS_OBJECT) || span_trim(span_after(value, 1)).n == 1;
}

bool js_to_int(struct span value, int64_t *number)
{
    if (js_type(value) != JS_NUMBER)
        return false;
    bool negative = value.p[0] == '-';
    struct span fraction = span_after(value, negative), whole = span_cut(&fraction, '.');
    for (size_t i = 0; i < fraction.n; i++)
        if (fraction.p[i] != '0')
            return false;
    int64_t sum = 0;
    for (size_t i = 0; i < whole.n; i++) {
        int digit = whole.p[i] - '0';
        if (digit < 0 || digit > 9 || sum > (INT64_MAX - digit) / 10)
            return false;
        sum = sum * 10 + digit;
    }
    *number = negative ? -sum : sum;
    return true;
}

void js_comma(struct buf *out)
{
    if (out->n > 0 && out->p[out->n - 1] != '{' && out->p[out->n - 1] != '[')
        buf_add_char(out, ',');
}

void js_add_member(struct buf *out, const char *name, struct span value)
{
    if (value.n == 0)
        return;
    js_comma(out);
    buf_add_char(out, '"');
    buf_add_string(out, name);
    buf_add(out, SPAN("\":"));
    buf_add(out, value);
}

void js_add_members(struct buf *out, struct span object, const char *const *except)
{
    for (struct js_walk w = js_members(object); js_next(&w);) {
        const char *const *name = except;
        while (name != NULL && *name != NULL && !js_is(w.name, *name))
            name++;
        if (name != NULL && *name != NULL)
            continue;
        js_comma(out);
        buf_add(out, w.name);
        buf_add_char(out, ':');
        buf_add(out, w.value);
    }
}

static void new_line(struct buf *out, size_t depth)
{
    buf_add_char(out, '\n');
    memset(buf_room(out, 2 * depth), ' ', 2 * depth);
    out->n += 2 * depth;
}

void js_indent(struct buf *out, struct span compact)
{
    size_t depth = 0;
    for (const char *p = compact.p, *end = p + compact.n, *next; p < end; p = next) {
        bool opens = *p == '{' || *p == '[', empty = opens && (p[1] == '}' || p[1] == ']');
        next = *p == '"' ? skip_string(p, end) : p + 1 + empty;
        if (*p == '}' || *p == ']')
            new_line(out, --depth);
        buf_add(out, span_between(p, next));
        if (*p == ':')
            buf_add_char(out, ' ');
        else if (*p == ',')
            new_line(out, depth);
        else if (opens && !empty)
            new_line(out, ++depth);
    }
}
