/*
 * JSON as spans of its own text.
 *
 * Payloads never become trees, because jansson refuses integers above 2^63-1, lone surrogates and
 * 1e400, and prints 9.901479 as 9.9014790000000001. js_parse() validates a text once; everything
 * else here takes a span that it accepted, or a part of one. An absent span is a value of type
 * JS_NONE, so lookups chain without checks between them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/utf8.h"

/* Validating: validate.c */

#define JS_DEPTH_MAX 512

enum js_flags {
    JS_STRICT = 0,
    JS_LENIENT = 1,   /* also NaN, Infinity, -Infinity, and invalid UTF-8 within strings */
    JS_ANY_DEPTH = 2, /* no JS_DEPTH_MAX; not for text that recursive code will read */
};

enum js_error { JS_OK, JS_SYNTAX, JS_TOO_DEEP };

struct js_scan {
    enum js_error error;
    struct span value; /* without the white space around it; absent on error */
    size_t stop;       /* the offset after the value, or of the fault */
    size_t depth;      /* the deepest nesting met */
};

/*
 * Reads the value at the start of `text`. If `compact` is given, appends the value to it as strict
 * JSON without white space: NaN and Infinity as strings, invalid UTF-8 as U+FFFD, and all else as
 * it was spelled. On error it appends nothing.
 */
struct js_scan js_scan(struct span text, unsigned flags, struct buf *compact);

/* The same, where only white space may follow the value. */
struct js_scan js_parse(struct span text, unsigned flags, struct buf *compact);

/*
 * Reads a text as files hold JSON, leniently and after any byte-order mark: one value, or several
 * that each start a line, as in JSON Lines. Those set `is_lines`, and are appended as one array.
 * The scan's `value` is not set.
 */
struct js_scan js_parse_file(struct span text, struct buf *compact, bool *is_lines);

/* Walking: walk.c */

enum js_type { JS_NONE, JS_NULL, JS_FALSE, JS_TRUE, JS_NUMBER, JS_STRING, JS_ARRAY, JS_OBJECT };

enum js_type js_type(struct span value);

/* The end of the value that starts at `p`. */
const char *js_skip(const char *p, const char *end);

struct js_walk {
    struct span name;  /* the member's name, a JSON string; absent in an array */
    struct span value; /* the member's value, or the element */
    const char *at, *end;
    bool object;
};

/* for (struct js_walk w = js_members(x); js_next(&w);) visits nothing if x is of another type. */
struct js_walk js_members(struct span object);
struct js_walk js_elements(struct span array);
struct js_walk js_items(struct span container); /* its members or its elements */
bool js_next(struct js_walk *w);

/* The first member of that name, or absent. */
struct span js_get(struct span object, const char *name);

/* Whether an array or object holds nothing. True of every other type. */
bool js_is_empty(struct span value);

/* Reads a whole number that fits int64_t, such as 7 or 7.0. */
bool js_to_int(struct span value, int64_t *number);

/* Writes a comma, unless `out` is empty or ends where a first member or element goes. */
void js_comma(struct buf *out);

/* Writes a comma if needed, then "name":value. The name needs no escapes; absent adds nothing. */
void js_add_member(struct buf *out, const char *name, struct span value);

/* Writes the object's members, except those in the NULL-ended list, with commas as needed. */
void js_add_members(struct buf *out, struct span object, const char *const *except);

/* Writes compact JSON again with two spaces for each level. */
void js_indent(struct buf *out, struct span compact);

/* Finding several members at once: pick.c */

struct js_pick {
    const char *const *names; /* without backslashes */
    struct span *values;      /* values[i] becomes the first member named names[i], or absent */
    size_t count;
    struct js_pick *inner; /* may be NULL; is applied to the member named names[inner_index] */
    size_t inner_index;

    /* These start as zero. */
    const char *repeated; /* one of the names that came twice */
    bool has_others;      /* there is a member with none of the names */
};

void js_pick(struct js_pick *pick, struct span object);

/* Strings: string.c */

/* Writes `text` as a JSON string. Invalid UTF-8 becomes U+FFFD. */
void js_quote(struct buf *out, struct span text);

/* The same, without the quotation marks. */
void js_escape(struct buf *out, struct span text);

/* Writes the text of a JSON string. A lone surrogate becomes U+FFFD; \u0000 is a NUL byte. */
void js_unquote(struct buf *out, struct span string);

/* The text of a JSON string, in place if it has no escapes and else in `scratch`. Absent if the
 * value is not a string. */
struct span js_text(struct span string, struct buf *scratch);

/* The bytes that spell the character at `at` within a string, or 0 at its end. A surrogate pair is
 * one character. Nothing is read from `end` on, so `at` may be any place. */
size_t js_character_size(const char *at, const char *end);

/* Whether the value is a string with this text, however it is escaped. */
bool js_is(struct span value, const char *text);
bool js_is_among(struct span value, const char *const *texts, size_t count);

/* Writes a JSON string again in the one spelling that js_quote() uses. Lone surrogates stay. */
void js_respell(struct buf *out, struct span string);

/* Copies JSON without white space, with \u escapes for all but printable ASCII. */
void js_add_ascii(struct buf *out, struct span json);

/* Canonical form: canonical.c */

/*
 * Writes `value` so that texts which differ only in member order, white space or string escapes
 * give the same bytes. Numbers keep their spelling. The top-level members named in `ignore` are
 * left out. Returns false, with the name in `duplicate`, if an object has a name twice.
 */
bool js_canonical(struct buf *out, struct span value, char *const *ignore, size_t ignore_count,
                  struct buf *duplicate);
