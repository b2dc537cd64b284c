/* Between text and JSON strings. */
#include "json/json.h"

#include "json/plain.h"

static const char escaped_bytes[] = "\"\\\b\f\n\r\t/", escape_letters[] = "\"\\bfnrt/";

static void add_utf8(struct buf *out, uint32_t code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buf_add_char(out, (char)(leads[more] | code >> (6 * more)));
    while (more-- > 0)
        buf_add_char(out, (char)(0x80 | ((code >> (6 * more)) & 0x3f)));
}

static void add_escape(struct buf *out, uint32_t code)
{
    char *to = buf_room(out, 6);
    *to++ = '\\';
    for (size_t i = 0; escaped_bytes[i] != '\0'; i++) {
        if (code == (uint32_t)escaped_bytes[i]) {
            *to = escape_letters[i];
            out->n += 2;
            return;
        }
    }
    *to++ = 'u';
    for (int shift = 12; shift >= 0; shift -= 4)
        *to++ = "0123456789abcdef"[(code >> shift) & 0xf];
    out->n += 6;
}

/* Appends the plain ASCII at `p`, leaves room for what follows it, and returns its end. */
static inline const char *add_plain(struct buf *out, const char *p, const char *end)
{
    const char *stop = copy_plain(buf_room(out, (size_t)(end - p) + 2), p, end);
    out->n += (size_t)(stop - p);
    return stop;
}

/* Escapes whole blocks of printable ASCII, each in one pass however many quotes it has. A block
 * is copied again from each of them, so the block after it has to be there too. */
static char *escape_blocks(char *to, const char **at, const char *end)
{
    const char *p = *at;
    for (; end - p >= 2 * (ptrdiff_t)sizeof(block); p += sizeof(block), to += sizeof(block)) {
        block bytes = block_at(p);
        if (block_bits(bytes < ' ') != 0)
            break;
        memcpy(to, &bytes, sizeof bytes);
        for (unsigned marks = block_bits((bytes == '"') | (bytes == '\\')); marks != 0;
             marks &= marks - 1) {
            unsigned i = lowest_bit(marks);
            to[i] = '\\';
            to++;
            memcpy(to + i, p + i, sizeof bytes);
        }
    }
    *at = p;
    return to;
}

/* As add_plain(), but goes on past quotes and backslashes, which abound in JSON within a string. */
static const char *add_printable(struct buf *out, const char *p, const char *end)
{
    enum { STRETCH = 1024 }; /* room for the worst case is made this much at a time */
    const char *stop = end - p > STRETCH ? p + STRETCH : end;
    char *to = buf_room(out, 2 * (size_t)(stop - p));
    to = escape_blocks(to, &p, stop);
    for (;;) {
        const char *special = copy_plain(to, p, stop);
        to += special - p;
        p = special;
        if (p == stop || (*p != '"' && *p != '\\'))
            break;
        *to++ = '\\';
        *to++ = *p++;
    }
    out->n = (size_t)(to - out->p);
    return p;
}

void js_escape(struct buf *out, struct span text)
{
    if (text.n == 0)
        return;
    for (const char *p = text.p, *end = p + text.n; (p = add_printable(out, p, end)) < end;) {
        if (*p >= ' ' && (unsigned char)*p < 0x80)
            continue; /* only the stretch has ended */
        size_t length = utf8_length(p, end);
        if (length > 1)
            buf_add_bytes(out, p, length);
        else if (length == 1)
            add_escape(out, (unsigned char)*p);
        else
            buf_add(out, SPAN(REPLACEMENT_CHARACTER));
        p += length > 1 ? length : 1;
    }
}

void js_quote(struct buf *out, struct span text)
{
    buf_add_char(out, '"');
    js_escape(out, text);
    buf_add_char(out, '"');
}

static uint32_t read_hex4(const char *p)
{
    uint32_t code = 0;
    for (int i = 0; i < 4; i++)
        code = code << 4 | (uint32_t)(p[i] <= '9' ? p[i] - '0' : (p[i] | 0x20) - 'a' + 10);
    return code;
}

static bool is_surrogate(uint32_t code)
{
    return code >= 0xd800 && code <= 0xdfff;
}

/* Reads the escape at *at, or the two that make a surrogate pair. */
static inline uint32_t read_escape(const char **at, const char *end)
{
    const char *p = *at;
    if (p[1] != 'u') {
        size_t i = 0;
        while (escape_letters[i] != p[1] && escape_letters[i] != '\0')
            i++;
        *at += 2;
        return (uint32_t)escaped_bytes[i];
    }
    uint32_t code = read_hex4(p + 2);
    *at += 6;
    if ((code & 0xfc00) != 0xd800 || end - p < 12 || p[6] != '\\' || p[7] != 'u')
        return code;
    uint32_t low = read_hex4(p + 8);
    if ((low & 0xfc00) != 0xdc00)
        return code;
    *at += 6;
    return 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
}

/* Copies the inside of a string, with each escape as `add` writes its code point. */
static inline void rewrite(struct buf *out, struct span string, void (*add)(struct buf *, uint32_t))
{
    const char *p = string.p + 1, *end = string.p + string.n - 1;
    while ((p = add_plain(out, p, end)) < end) {
        const char *escape = *p == '\\' ? p : memchr(p, '\\', (size_t)(end - p));
        buf_add(out, span_between(p, escape != NULL ? escape : end));
        if (escape == NULL)
            break;
        add(out, read_escape(&escape, end));
        p = escape;
    }
}

static void add_decoded(struct buf *out, uint32_t code)
{
    if (code < 0x80)
        buf_add_char(out, (char)code);
    else
        add_utf8(out, is_surrogate(code) ? 0xfffd : code);
}

static void add_respelled(struct buf *out, uint32_t code)
{
    if (code < 0x20 || code == '"' || code == '\\' || is_surrogate(code))
        add_escape(out, code);
    else
        add_utf8(out, code);
}

void js_unquote(struct buf *out, struct span string)
{
    rewrite(out, string, add_decoded);
}

void js_respell(struct buf *out, struct span string)
{
    buf_add_char(out, '"');
    rewrite(out, string, add_respelled);
    buf_add_char(out, '"');
}

void js_add_ascii(struct buf *out, struct span json)
{
    if (json.n == 0)
        return;
    for (const char *p = json.p, *end = p + json.n; p < end;) {
        size_t length = utf8_length(p, end);
        uint32_t code = (unsigned char)*p++ & (length > 1 ? 0xffU >> (length + 1) : 0xffU);
        for (; length > 1; length--)
            code = code << 6 | (*p++ & 0x3fU);
        if (code < 0x7f) {
            buf_add_char(out, (char)code);
        } else if (code < 0x10000) {
            add_escape(out, code);
        } else {
            add_escape(out, 0xd800 + ((code - 0x10000) >> 10));
            add_escape(out, 0xdc00 + (code & 0x3ff));
        }
    }
}

struct span js_text(struct span string, struct buf *scratch)
{
    if (js_type(string) != JS_STRING)
        return SPAN_NONE;
    if (memchr(string.p, '\\', string.n) == NULL)
        return (struct span){string.p + 1, string.n - 2};
    scratch->n = 0;
    js_unquote(scratch, string);
    return buf_span(scratch);
}

bool js_is(struct span value, const char *text)
{
    if (js_type(value) != JS_STRING)
        return false;
    const char *p = value.p + 1, *end = value.p + value.n - 1;
    while (p < end && *p != '\\' && *p == *text)
        p++, text++;
    if (p == end || *p != '\\')
        return p == end && *text == '\0';
    if ((size_t)(end - p) > 6 * strlen(text))
        return false;

    struct buf rest = {0};
    rewrite(&rest, span_between(p - 1, end + 1), add_decoded);
    bool same = rest.p != NULL && span_is(buf_span(&rest), text);
    buf_free(&rest);
    return same;
}

bool js_is_among(struct span value, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (js_is(value, texts[i]))
            return true;
    return false;
}

/* Whether a \u escape starts the text, with a D and then one of `digits`. */
static bool starts_surrogate(struct span text, const char *digits)
{
    return text.n >= 6 && span_starts_nocase(text, "\\ud") &&
           strchr(digits, text.p[3] | 0x20) != NULL;
}

size_t js_character_size(const char *at, const char *end)
{
    struct span text = span_between(at, end);
    if (text.n < 2 || *at == '"')
        return 0;
    if (*at != '\\')
        return (unsigned char)*at < 0x80 ? 1 : utf8_length(at, end);
    if (at[1] != 'u')
        return 2;
    if (starts_surrogate(text, "89ab") && starts_surrogate(span_after(text, 6), "cdef"))
        return 12;
    return text.n >= 6 ? 6 : 0;
}
