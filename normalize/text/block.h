/* A block is one line of text, or a table, fence or JSON value. Its spans point into the text. */
#pragma once

#include "base/span.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

enum block_kind {
    BLOCK_TEXT,    /* `line` */
    BLOCK_PAIR,    /* `key` and `value`, which has several lines if it was wrapped */
    BLOCK_LABEL,   /* `key` alone */
    BLOCK_HEADING, /* `key` is its words and `number` its level */
    BLOCK_RULE,    /* a horizontal rule, such as --- */
    BLOCK_CODE,    /* `key` is the language and `value` the lines */
    BLOCK_JSON,    /* `value` */
    BLOCK_TABLE,   /* `line` is the header and `value` the rows */
};

/* MARKER_DOT is "•". It acts like a Markdown bullet, but does not make the format Markdown. */
enum marker { MARKER_NONE, MARKER_DOT, MARKER_BULLET, MARKER_NUMBER };

struct block {
    enum block_kind kind;
    enum marker marker;
    char bullet; /* which one, for MARKER_BULLET */
    size_t number;
    size_t indent;       /* the column of the marker, or else of `line` */
    size_t marker_width; /* with the space after it */
    struct span line;    /* the first line, less its marker and the white space around it */
    struct span key, value;
    bool first;           /* in the text */
    bool after_blank;     /* also true of the first block */
    bool opens_paragraph; /* the same, or after a heading or a rule */
    bool bold;            /* the key is in bold */
    bool json;            /* `value` is JSON */
};

/* Whether it becomes an element of an array. A bullet before a key is only decoration. */
static inline bool block_is_item(const struct block *block)
{
    bool has_key = block->kind == BLOCK_PAIR || block->kind == BLOCK_LABEL;
    return block->marker == MARKER_NUMBER || (block->marker != MARKER_NONE && !has_key);
}

static inline bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static inline bool is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static inline bool is_letter(char c)
{
    return is_lower((char)(c | 0x20));
}

static inline bool is_ascii(char c)
{
    return (unsigned char)c < 0x80;
}

static inline bool is_one_of(char c, const char *set)
{
    while (*set != '\0' && *set != c)
        set++;
    return *set != '\0';
}

/* How many bytes at the start of `s` are in `set`. */
static inline size_t prefix_length(struct span s, const char *set)
{
    size_t n = 0;
    while (n < s.n && is_one_of(s.p[n], set))
        n++;
    return n;
}

static inline bool ends_in_one_of(struct span s, const char *set)
{
    return s.n > 0 && is_one_of(s.p[s.n - 1], set);
}
