/*
 * The values that a query works on. Private to this folder.
 *
 * A value is a span of JSON, or else a string, array or object that the query built. It owns
 * nothing: it points into the input, the syntax tree or the evaluation's memory.
 */
#pragma once

#include "query/evaluation.h"
#include "json/json.h"

struct value {
    union {
        const char *bytes;         /* JSON, or the text of a built string */
        const struct value *items; /* built: the elements, or each name followed by its value */
        const struct node *node;   /* an &expression, whose type is JS_NONE */
    };
    uint32_t n;   /* bytes or items */
    uint8_t type; /* enum js_type */
    bool built;
};

#define VALUE_NULL ((struct value){.bytes = "null", .n = 4, .type = JS_NULL})

static inline struct value value_of_json(struct span json)
{
    return (struct value){.bytes = json.p, .n = (uint32_t)json.n, .type = js_type(json)};
}

/* Borrows the text, which is UTF-8. */
static inline struct value value_of_text(struct span text)
{
    return (struct value){.bytes = text.p, .n = (uint32_t)text.n, .type = JS_STRING, .built = true};
}

static inline struct value value_of_bool(bool truth)
{
    return value_of_json(truth ? SPAN("true") : SPAN("false"));
}

/* The bytes of a number, or of any other value that was not built. */
static inline struct span value_json(struct value value)
{
    return (struct span){value.bytes, value.n};
}

struct value value_of_count(struct evaluation *e, size_t count);

/* Each takes over a buffer that evaluation_append() or value_append() filled. */
struct value value_take_text(struct evaluation *e, struct buf *text);
struct value value_take_items(struct evaluation *e, struct buf *items, enum js_type type);
void value_append(struct evaluation *e, struct buf *items, struct value item);

/* "number", and "a number". */
const char *value_type_name(enum js_type type);
const char *value_type_phrase(enum js_type type);

/* False for null, false, and an empty string, array or object. */
bool value_is_true(struct value value);

/* The text of a string. */
struct span value_text(struct evaluation *e, struct value string);

/* for (struct items i = value_items(x); items_next(e, &i);) visits an array or an object. */
struct items {
    struct value name, value;
    struct value container;
    uint32_t next;
    struct js_walk walk;
};

struct items value_items(struct value container);
bool items_next(struct evaluation *e, struct items *items);

/* The number of elements or members. */
size_t value_count(struct evaluation *e, struct value container);

/* The same array or object, built, so that its items can be indexed. */
struct value value_expand(struct evaluation *e, struct value container);

/* The last member of that name, which is the one that JSON parsers keep. False if there is none. */
bool value_member(struct evaluation *e, struct value object, struct span name, struct value *out);

/* Writes compact JSON, within the limits on output and on depth. */
void value_write(struct evaluation *e, struct buf *out, struct value value);

/* Characters of UTF-8: the bytes in the first, their number, and the bytes in the first `count`. */
size_t text_first_length(struct span text);
size_t text_length(struct span text);
size_t text_offset(struct span text, size_t count);
