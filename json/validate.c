/* The validating scanner: RFC 8259, in one pass and without recursion. */
#include "json/json.h"

#include <ctype.h>

#include "json/plain.h"

struct scanner {
    const char *p, *end;
    bool lenient;
    struct buf *compact;
    const char *copied; /* everything before this is in `compact` */
    size_t depth;
    char closers[JS_DEPTH_MAX];
    struct buf deeper; /* the closers past JS_DEPTH_MAX */
};

/* Puts `text` in the compact copy in place of the next `length` bytes. */
static void replace(struct scanner *s, size_t length, struct span text)
{
    if (s->compact != NULL) {
        buf_add(s->compact, span_between(s->copied, s->p));
        buf_add(s->compact, text);
    }
    s->copied = s->p += length;
}

static inline void skip_space(struct scanner *s)
{
    const char *p = s->p;
    if (p == s->end || *p > ' ')
        return;
    while (p < s->end && is_blank(*p))
        p++;
    if (p != s->p)
        replace(s, (size_t)(p - s->p), SPAN_NONE);
}

static inline bool take(struct scanner *s, char c)
{
    bool found = s->p < s->end && *s->p == c;
    s->p += found;
    return found;
}

static bool scan_escape(struct scanner *s)
{
    if (take(s, '"') || take(s, 'n'))
        return true;
    if (!take(s, 'u')) {
        bool known = s->p < s->end && *s->p != '\0' && strchr("\\/bfrt", *s->p) != NULL;
        s->p += known;
        return known;
    }
    for (int i = 0; i < 4; i++, s->p++)
        if (s->p == s->end || !isxdigit((unsigned char)*s->p))
            return false;
    return true;
}

static bool scan_rest_of_string(struct scanner *s)
{
    while ((s->p = skip_plain(s->p, s->end)) < s->end) {
        if (take(s, '"'))
            return true;
        if (take(s, '\\')) {
            if (!scan_escape(s))
                return false;
            continue;
        }
        size_t length = utf8_length(s->p, s->end);
        if (length > 1)
            s->p += length;
        else if (length == 0 && s->lenient)
            replace(s, 1, SPAN(REPLACEMENT_CHARACTER));
        else
            return false;
    }
    return false;
}

/* Most strings are plain ASCII, and need no call. */
static inline bool scan_string(struct scanner *s)
{
    if (!take(s, '"'))
        return false;
    s->p = skip_plain(s->p, s->end);
    return take(s, '"') || scan_rest_of_string(s);
}

static bool scan_digits(struct scanner *s)
{
    const char *start = s->p, *p = start;
    while (p < s->end && *p >= '0' && *p <= '9')
        p++;
    s->p = p;
    return p > start;
}

static bool scan_number(struct scanner *s)
{
    take(s, '-');
    if (!take(s, '0') && !scan_digits(s))
        return false;
    if (take(s, '.') && !scan_digits(s))
        return false;
    if (!take(s, 'e') && !take(s, 'E'))
        return true;
    if (!take(s, '+'))
        take(s, '-');
    return scan_digits(s);
}

static bool scan_word(struct scanner *s, const char *word)
{
    bool found = span_starts(span_between(s->p, s->end), word);
    s->p += found ? strlen(word) : 0;
    return found;
}

/* What Python's json module writes for numbers that JSON lacks. */
static bool scan_python_constant(struct scanner *s)
{
    static const char *const quoted[] = {"\"NaN\"", "\"Infinity\"", "\"-Infinity\""};
    for (size_t i = 0; s->lenient && i < COUNT(quoted); i++) {
        size_t length = strlen(quoted[i]) - 2;
        if ((size_t)(s->end - s->p) >= length && memcmp(s->p, quoted[i] + 1, length) == 0) {
            replace(s, length, span_of(quoted[i]));
            return true;
        }
    }
    return false;
}

static bool scan_scalar(struct scanner *s)
{
    switch (s->p < s->end ? *s->p : '\0') {
    case '"':
        return scan_string(s);
    case 't':
        return scan_word(s, "true");
    case 'f':
        return scan_word(s, "false");
    case 'n':
        return scan_word(s, "null");
    case 'N':
    case 'I':
    case '-':
        return scan_python_constant(s) || scan_number(s);
    default:
        return scan_number(s);
    }
}

static bool scan_name(struct scanner *s)
{
    skip_space(s);
    if (!scan_string(s))
        return false;
    skip_space(s);
    return take(s, ':');
}

static void push(struct scanner *s, char closer)
{
    if (s->depth < JS_DEPTH_MAX) {
        s->closers[s->depth] = closer;
    } else {
        s->deeper.n = s->depth - JS_DEPTH_MAX;
        buf_add_char(&s->deeper, closer);
    }
    s->depth++;
}

static char innermost(const struct scanner *s)
{
    size_t at = s->depth - 1;
    return *(at < JS_DEPTH_MAX ? &s->closers[at] : &s->deeper.p[at - JS_DEPTH_MAX]);
}

/* After a value: takes closing brackets, up to the outermost or to a comma. */
static bool scan_closers(struct scanner *s)
{
    for (; s->depth > 0; s->depth--) {
        skip_space(s);
        if (take(s, ','))
            return true;
        if (!take(s, innermost(s)))
            return false;
    }
    return true;
}

static enum js_error scan_value(struct scanner *s, unsigned flags, size_t *deepest)
{
    do {
        if (s->depth > 0 && innermost(s) == '}' && !scan_name(s))
            return JS_SYNTAX;
        skip_space(s);
        if (take(s, '{') || take(s, '[')) {
            if (s->depth == JS_DEPTH_MAX && (flags & JS_ANY_DEPTH) == 0)
                return JS_TOO_DEEP;
            push(s, s->p[-1] == '{' ? '}' : ']');
            *deepest = s->depth > *deepest ? s->depth : *deepest;
            skip_space(s);
            if (s->p == s->end || *s->p != innermost(s))
                continue;
        } else if (!scan_scalar(s)) {
            return JS_SYNTAX;
        }
        if (!scan_closers(s))
            return JS_SYNTAX;
    } while (s->depth > 0);
    return JS_OK;
}

struct js_scan js_scan(struct span text, unsigned flags, struct buf *compact)
{
    struct js_scan result = {.error = JS_SYNTAX};
    if (text.n == 0)
        return result;

    struct scanner s; /* `closers` is left unset: clearing it would cost as much as a short scan */
    s.p = s.copied = text.p;
    s.end = text.p + text.n;
    s.lenient = (flags & JS_LENIENT) != 0;
    s.compact = compact;
    s.depth = 0;
    s.deeper = (struct buf){0};

    size_t before = compact != NULL ? compact->n : 0;
    skip_space(&s);
    const char *start = s.p;
    result.error = scan_value(&s, flags, &result.depth);
    result.stop = (size_t)(s.p - text.p);
    if (result.error == JS_OK) {
        result.value = span_between(start, s.p);
        replace(&s, 0, SPAN_NONE);
    } else if (compact != NULL) {
        compact->n = before;
    }
    free(s.deeper.p);
    return result;
}

struct js_scan js_parse(struct span text, unsigned flags, struct buf *compact)
{
    size_t before = compact != NULL ? compact->n : 0;
    struct js_scan result = js_scan(text, flags, compact);
    if (result.error == JS_OK && span_trim(span_after(text, result.stop)).n > 0) {
        result.error = JS_SYNTAX;
        result.value = SPAN_NONE;
        if (compact != NULL)
            compact->n = before;
    }
    return result;
}

struct js_scan js_parse_file(struct span text, struct buf *compact, bool *is_lines)
{
    struct js_scan result = {.stop = text.n - span_skip_bom(text).n};
    size_t before = compact->n;
    *is_lines = false;
    for (;;) {
        struct js_scan one = js_scan(span_after(text, result.stop), JS_LENIENT, compact);
        result.error = one.error;
        result.depth = one.depth > result.depth ? one.depth : result.depth;
        bool ends_line = false;
        for (result.stop += one.stop;
             one.error == JS_OK && result.stop < text.n && is_blank(text.p[result.stop]);)
            ends_line |= text.p[result.stop++] == '\n';
        if (result.error == JS_OK && result.stop < text.n && !ends_line)
            result.error = JS_SYNTAX;
        if (result.error != JS_OK || result.stop == text.n)
            break;
        *is_lines = true;
        buf_add_char(compact, ',');
    }
    if (result.error == JS_OK && *is_lines) {
        buf_add_string(compact, "]]"); /* the second makes room for the opening bracket */
        memmove(compact->p + before + 1, compact->p + before, compact->n - before - 1);
        compact->p[before] = '[';
        result.error = ++result.depth > JS_DEPTH_MAX ? JS_TOO_DEEP : JS_OK;
    }
    if (result.error != JS_OK)
        compact->n = before;
    return result;
}
