/* The functions over strings. Positions and widths count code points. */
#include <limits.h>
#include <sys/param.h>
#include <wchar.h>
#include <wctype.h>

#include "query/functions.h"
#include "query/number.h"

/* Unicode's White_Space. */
#define WHITE_SPACE                                                                                \
    " \t\n\v\f\r\xc2\x85\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009"  \
    "\u200a\u2028\u2029\u202f\u205f\u3000"

static int64_t integer_argument(struct evaluation *e, struct call_arguments a, size_t index,
                                int64_t absent)
{
    int64_t integer = absent;
    if (index < a.count && !number_to_integer(e, value_json(a.at[index]), &integer))
        evaluation_fail(e, QUERY_INVALID_VALUE, "argument %zu of %s() must be a whole number",
                        index + 1, a.function);
    return integer;
}

/* Without the argument, there is no bound. */
static size_t count_argument(struct evaluation *e, struct call_arguments a, size_t index)
{
    int64_t count = integer_argument(e, a, index, INT64_MAX);
    if (count < 0)
        evaluation_fail(e, QUERY_INVALID_VALUE, "argument %zu of %s() cannot be negative",
                        index + 1, a.function);
    return count < 0 ? 0 : (size_t)MIN((uint64_t)count, SIZE_MAX);
}

static const char *find(struct span text, struct span part)
{
    return memmem(text.p, text.n, part.p, part.n);
}

struct value builtin_starts_with(struct evaluation *e, struct call_arguments a)
{
    struct span text = value_text(e, a.at[0]), part = value_text(e, a.at[1]);
    return value_of_bool(text.n >= part.n && span_equal((struct span){text.p, part.n}, part));
}

struct value builtin_ends_with(struct evaluation *e, struct call_arguments a)
{
    struct span text = value_text(e, a.at[0]), part = value_text(e, a.at[1]);
    return value_of_bool(text.n >= part.n && span_equal(span_after(text, text.n - part.n), part));
}

/* The byte at a position, which counts from the end if it is negative. */
static const char *place(struct span text, int64_t position)
{
    if (position < 0)
        position = MAX(0, position + (int64_t)text_length(text));
    return text.p + text_offset(text, (size_t)MIN(position, (int64_t)text.n));
}

static struct value find_position(struct evaluation *e, struct call_arguments a, bool last)
{
    struct span text = value_text(e, a.at[0]), part = value_text(e, a.at[1]);
    const char *start = place(text, integer_argument(e, a, 2, 0));
    const char *end = place(text, integer_argument(e, a, 3, INT64_MAX)), *found = NULL;
    evaluation_spend(e, text.n / 8);
    while (part.n > 0 && start < end && evaluation_read(e, part.n)) {
        const char *next = find(span_between(start, end), part);
        if (next == NULL)
            break;
        found = next;
        start = last ? next + 1 : end;
    }
    return found != NULL ? value_of_count(e, text_length(span_between(text.p, found))) : VALUE_NULL;
}

struct value builtin_find_first(struct evaluation *e, struct call_arguments a)
{
    return find_position(e, a, false);
}

struct value builtin_find_last(struct evaluation *e, struct call_arguments a)
{
    return find_position(e, a, true);
}

struct value builtin_join(struct evaluation *e, struct call_arguments a)
{
    struct span glue = value_text(e, a.at[0]);
    struct buf joined = {0};
    size_t index = 0;
    for (struct items i = value_items(a.at[1]); items_next(e, &i); index++) {
        if (i.value.type != JS_STRING)
            evaluation_fail(e, QUERY_INVALID_TYPE, "join() takes strings, but element %zu is %s",
                            index, value_type_phrase(i.value.type));
        else if (index == 0 || evaluation_append(e, &joined, glue))
            evaluation_append(e, &joined, value_text(e, i.value));
    }
    return value_take_text(e, &joined);
}

/* The C library knows Unicode's letters only in a UTF-8 locale, which this thread borrows. */
static struct value change_case(struct evaluation *e, struct value string, wint_t (*change)(wint_t))
{
    struct span text = value_text(e, string);
    if (e->unicode == (locale_t)0)
        e->unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t usual = uselocale(e->unicode);
    struct buf changed = {0};
    for (size_t length; text.n > 0 && !evaluation_failed(e); text = span_after(text, length)) {
        char bytes[MB_LEN_MAX];
        wchar_t letter;
        mbstate_t state = {0};
        struct span character = {text.p, length = text_first_length(text)};
        if (mbrtowc(&letter, text.p, length, &state) == length)
            character = (struct span){bytes, wcrtomb(bytes, (wchar_t)change(letter), &state)};
        evaluation_append(e, &changed, character);
    }
    uselocale(usual);
    return value_take_text(e, &changed);
}

struct value builtin_lower(struct evaluation *e, struct call_arguments a)
{
    return change_case(e, a.at[0], towlower);
}

struct value builtin_upper(struct evaluation *e, struct call_arguments a)
{
    return change_case(e, a.at[0], towupper);
}

static struct value pad(struct evaluation *e, struct call_arguments a, bool left)
{
    struct span text = value_text(e, a.at[0]);
    struct span filler = a.count > 2 ? value_text(e, a.at[2]) : SPAN(" ");
    size_t width = count_argument(e, a, 1), length = text_length(text);
    if (text_length(filler) != 1)
        evaluation_fail(e, QUERY_INVALID_VALUE, "argument 3 of %s() must be one character",
                        a.function);
    if (width <= length)
        return a.at[0];
    size_t padding = MIN(width - length, e->memory_limit) * filler.n;
    char *padded = evaluation_alloc(e, text.n + padding);
    if (padded == NULL || !evaluation_spend(e, padding / 4))
        return VALUE_NULL;
    memcpy(padded + (left ? padding : 0), text.p, text.n);
    for (size_t at = 0; at < padding; at += filler.n)
        memcpy(padded + (left ? 0 : text.n) + at, filler.p, filler.n);
    return value_of_text((struct span){padded, text.n + padding});
}

struct value builtin_pad_left(struct evaluation *e, struct call_arguments a)
{
    return pad(e, a, true);
}

struct value builtin_pad_right(struct evaluation *e, struct call_arguments a)
{
    return pad(e, a, false);
}

/* Cuts what precedes the next separator off `rest`, and the separator too. An empty separator
 * stands between any two characters. False if there is none. */
static bool cut(struct span *rest, struct span separator, struct span *head)
{
    const char *at = separator.n > 0 ? find(*rest, separator) : rest->p + text_first_length(*rest);
    if (at == NULL || at == rest->p + rest->n)
        return false;
    *head = span_between(rest->p, at);
    *rest = span_after(*rest, head->n + separator.n);
    return true;
}

struct value builtin_replace(struct evaluation *e, struct call_arguments a)
{
    struct span rest = value_text(e, a.at[0]), old = value_text(e, a.at[1]), head;
    struct span replacement = value_text(e, a.at[2]);
    size_t count = count_argument(e, a, 3);
    bool at_both_ends = old.n == 0 && rest.n > 0; /* as Python and JavaScript have it */
    struct buf out = {0};
    if (old.n == 0 && count > 0 && evaluation_append(e, &out, replacement))
        count--;
    for (; count > 0 && cut(&rest, old, &head) && evaluation_append(e, &out, head); count--)
        evaluation_append(e, &out, replacement);
    evaluation_append(e, &out, rest);
    if (at_both_ends && count > 0)
        evaluation_append(e, &out, replacement);
    return value_take_text(e, &out);
}

struct value builtin_split(struct evaluation *e, struct call_arguments a)
{
    struct span rest = value_text(e, a.at[0]), separator = value_text(e, a.at[1]), head;
    struct buf parts = {0};
    for (size_t count = count_argument(e, a, 2);
         count > 0 && evaluation_spend(e, 1) && cut(&rest, separator, &head); count--)
        value_append(e, &parts, value_of_text(head));
    if (rest.n > 0 || separator.n > 0)
        value_append(e, &parts, value_of_text(rest));
    return value_take_items(e, &parts, JS_ARRAY);
}

static struct value trim(struct evaluation *e, struct call_arguments a, bool left, bool right)
{
    struct span text = value_text(e, a.at[0]);
    struct span set = a.count > 1 ? value_text(e, a.at[1]) : SPAN_NONE;
    if (set.n == 0)
        set = SPAN(WHITE_SPACE);
    while (left && text.n > 0 && evaluation_read(e, set.n)) {
        struct span first = {text.p, text_first_length(text)};
        if (find(set, first) == NULL)
            break;
        text = span_after(text, first.n);
    }
    while (right && text.n > 0 && evaluation_read(e, set.n)) {
        size_t start = text.n - 1;
        while (start > 0 && text_length(span_after(text, start)) == 0)
            start--;
        if (find(set, span_after(text, start)) == NULL)
            break;
        text.n = start;
    }
    return value_of_text(text);
}

struct value builtin_trim(struct evaluation *e, struct call_arguments a)
{
    return trim(e, a, true, true);
}

struct value builtin_trim_left(struct evaluation *e, struct call_arguments a)
{
    return trim(e, a, true, false);
}

struct value builtin_trim_right(struct evaluation *e, struct call_arguments a)
{
    return trim(e, a, false, true);
}
