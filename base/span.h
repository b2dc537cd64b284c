/* A span borrows bytes: it owns nothing and need not end in NUL. {NULL, 0} is "absent". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

struct span {
    const char *p;
    size_t n;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})
#define SPAN_NONE ((struct span){NULL, 0})
#define SPAN_ARG(s) (int)(s).n, ((s).p != NULL ? (s).p : "") /* for "%.*s" */
#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline struct span span_of(const char *string)
{
    return (struct span){string, string != NULL ? strlen(string) : 0};
}

static inline struct span span_between(const char *start, const char *end)
{
    return (struct span){start, (size_t)(end - start)};
}

/* What follows the first `count` bytes. */
static inline struct span span_after(struct span s, size_t count)
{
    return count == 0 ? s : (struct span){s.p + count, s.n - count};
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.n == b.n && (a.n == 0 || memcmp(a.p, b.p, a.n) == 0);
}

/* The first byte settles most comparisons, without a call to strlen(). */
static inline bool span_is(struct span s, const char *string)
{
    return (s.n == 0 || s.p[0] == string[0]) && span_equal(s, span_of(string));
}

static inline bool span_is_nocase(struct span s, const char *string)
{
    return s.n == strlen(string) && (s.n == 0 || strncasecmp(s.p, string, s.n) == 0);
}

static inline bool span_starts(struct span s, const char *prefix)
{
    size_t n = strlen(prefix);
    return s.n >= n && span_equal((struct span){s.p, n}, (struct span){prefix, n});
}

static inline bool span_starts_nocase(struct span s, const char *prefix)
{
    size_t n = strlen(prefix);
    return s.n >= n && span_is_nocase((struct span){s.p, n}, prefix);
}

static inline bool span_ends(struct span s, const char *suffix)
{
    size_t n = strlen(suffix);
    return s.n >= n && span_is(span_after(s, s.n - n), suffix);
}

static inline bool span_contains(struct span s, const char *part)
{
    return s.n > 0 && memmem(s.p, s.n, part, strlen(part)) != NULL;
}

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Without the UTF-8 byte-order mark that some editors and servers put first. */
static inline struct span span_skip_bom(struct span s)
{
    return span_after(s, span_starts(s, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline struct span span_trim(struct span s)
{
    while (s.n > 0 && is_blank(s.p[0]))
        s = span_after(s, 1);
    while (s.n > 0 && is_blank(s.p[s.n - 1]))
        s.n--;
    return s;
}

/* Returns what precedes the first `separator`, and leaves in `rest` what follows it. */
static inline struct span span_cut(struct span *rest, char separator)
{
    struct span head = *rest;
    const char *at = head.n > 0 ? memchr(head.p, separator, head.n) : NULL;
    if (at != NULL)
        head.n = (size_t)(at - head.p);
    *rest = span_after(*rest, head.n + (at != NULL));
    return head;
}
