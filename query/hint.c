#include "query/hint.h"

#include <sys/param.h>

enum {
    SAMPLES_MAX = 8, /* values whose members are collected, for one node */
    NAMES_MAX = 40,  /* names in one hint */
    NAME_BYTES_MAX = 600,
    ALIKE_BYTES = 3,     /* a name that shares this much of its start or end is named first */
    HINT_BYTES_MAX = 800 /* no sentence begins after this */
};

static bool same_letters(const char *a, const char *b, size_t n)
{
    return n == 0 || strncasecmp(a, b, n) == 0;
}

/* 2 if one name begins or ends the other, 1 if they begin or end alike, and else 0. */
static int likeness(struct span a, struct span b)
{
    size_t shorter = MIN(a.n, b.n), part = MIN(shorter, ALIKE_BYTES);
    if (same_letters(a.p, b.p, shorter) ||
        same_letters(a.p + a.n - shorter, b.p + b.n - shorter, shorter))
        return 2;
    return same_letters(a.p, b.p, part) || same_letters(a.p + a.n - part, b.p + b.n - part, part);
}

static void add_name(struct misses *misses, struct span name)
{
    if (name.n > NAME_BYTES_MAX) {
        misses->more_names = true;
        return;
    }
    struct buf quoted = {0};
    js_quote(&quoted, name);
    if (!span_contains(buf_span(&misses->names), buf_string(&quoted))) {
        if (misses->name_count == NAMES_MAX || misses->names.n + quoted.n > NAME_BYTES_MAX) {
            misses->more_names = true;
        } else {
            buf_add_string(&misses->names, misses->name_count++ > 0 ? ", " : "");
            buf_add(&misses->names, buf_span(&quoted));
        }
    }
    buf_free(&quoted);
}

/* If not all names fit, those most like the one that was asked for must be among those that do. */
static void add_names(struct evaluation *e, struct misses *misses, struct value object,
                      struct span asked)
{
    bool rank = asked.n > 0 && value_count(e, object) > NAMES_MAX / 2;
    for (int wanted = rank ? 2 : 0; wanted >= 0; wanted--) {
        for (struct items i = value_items(object); !misses->more_names && items_next(e, &i);) {
            struct span name = value_text(e, i.name);
            if (!rank || likeness(name, asked) == wanted)
                add_name(misses, name);
        }
    }
}

void hint_note_miss(struct evaluation *e, struct misses *misses, const struct node *node,
                    struct value value)
{
    /* Null comes from an earlier part of the path, which has a hint of its own. */
    if (misses->succeeded || misses->count >= SAMPLES_MAX || value.type == JS_NULL)
        return;
    if (misses->count++ == 0) {
        misses->type = value.type;
        misses->length = value.type == JS_ARRAY ? value_count(e, value) : 0;
    }
    if (value.type != misses->type)
        return;
    struct items first = value_items(value);
    if (value.type == JS_ARRAY && node->kind != NODE_INDEX && items_next(e, &first))
        value = first.value;
    if (value.type == JS_OBJECT)
        add_names(e, misses, value, buf_span(&node->text));
}

void hint_note_mismatch(struct misses *misses, enum js_type left, enum js_type right)
{
    if (left != JS_NULL && right != JS_NULL && misses->count++ == 0) {
        misses->type = left;
        misses->other_type = right;
    }
}

static void write_names(struct buf *out, const struct misses *misses, const char *lead)
{
    if (misses->name_count > 0)
        buf_printf(out, "%s %.*s", lead, SPAN_ARG(buf_span(&misses->names)));
    if (misses->more_names)
        buf_add_string(out, " and more, which keys() lists");
}

static void write_mismatch(struct buf *out, const struct misses *misses, const struct node *node)
{
    buf_printf(out, "%.*s at position %zu compares %s with %s", SPAN_ARG(node->token.text),
               node->token.position, value_type_phrase(misses->type),
               value_type_phrase(misses->other_type));
    if ((TYPE_BIT(misses->type) | TYPE_BIT(misses->other_type)) ==
        (TYPE_BIT(JS_STRING) | TYPE_BIT(JS_NUMBER)))
        buf_add_string(out, "; write a number as `1`, or convert a string with to_number()");
}

static const char *operator_name(const struct node *node)
{
    static const char *const names[] = {[NODE_INDEX] = "the index",
                                        [NODE_PROJECTION] = "[*]",
                                        [NODE_VALUES] = "*",
                                        [NODE_FLATTEN] = "[]",
                                        [NODE_SLICE] = "the slice"};
    return node->condition != NULL ? "the filter" : names[node->kind];
}

static void write_miss(struct buf *out, const struct misses *misses, const struct node *node)
{
    struct span text = node->token.text;
    text.n = text_offset(text, NAMES_MAX);
    if (node->kind == NODE_FIELD)
        buf_printf(out, "No member %.*s at position %zu", SPAN_ARG(text), node->token.position);
    else
        buf_printf(out, "Nothing for %s at position %zu", operator_name(node),
                   node->token.position);
    buf_printf(out, ": the value there is %s", value_type_phrase(misses->type));
    if (misses->type == JS_ARRAY) {
        buf_printf(out, " of %zu", misses->length);
        if (node->kind == NODE_FIELD)
            buf_printf(out, " (try [*].%.*s)", SPAN_ARG(text));
        write_names(out, misses, ", whose elements have");
    } else if (misses->type == JS_OBJECT) {
        write_names(out, misses, " with");
        if (misses->name_count == 0 && !misses->more_names)
            buf_add_string(out, " with no members");
    }
    if (node->token.kind == TOKEN_QUOTED_NAME)
        buf_add_string(out, ". A string goes in single quotes");
    else if (span_is(text, "true") || span_is(text, "false") || span_is(text, "null"))
        buf_printf(out, ". The constant is written `%.*s`", SPAN_ARG(text));
}

void hint_finish(struct buf *out, struct misses *misses, const struct node *node)
{
    if (!misses->succeeded && misses->count > 0 && out->n < HINT_BYTES_MAX) {
        buf_add_string(out, out->n > 0 ? " " : "");
        if (node->kind == NODE_COMPARISON)
            write_mismatch(out, misses, node);
        else
            write_miss(out, misses, node);
        buf_add_char(out, '.');
    }
    buf_free(&misses->names);
}
