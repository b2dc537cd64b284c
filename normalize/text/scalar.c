#include "normalize/text/scalar.h"

#include "base/words.h"
#include "normalize/text/block.h"
#include "json/json.h"

#define DIGITS_MAX 20      /* as many as 2^64 has; a longer run is an id */
#define PHONE_DIGITS_MIN 7 /* +4930123456 is no signed number */
#define UNIT_LENGTH_MAX 19
#define DOUBLE_DIGITS 15       /* as many as a client that parses JSON is sure to keep */
#define SERIAL_DIGITS_MIN 10   /* 1712345678.123456 is the id of a message */
#define MINOR_VERSION_DIGITS 3 /* 1.10 may be a version, but 1.0250 is not */

static bool strip(struct span *text, const char *mark)
{
    size_t n = strlen(mark);
    if (text->n <= 2 * n || !span_starts(*text, mark) || !span_ends(*text, mark))
        return false;
    struct span inside = {text->p + n, text->n - 2 * n};
    if (span_contains(inside, mark) || prefix_length(inside, "* ") == inside.n)
        return false;
    if (*mark == '*' && (is_one_of(inside.p[0], "/.") || span_ends(inside, "/"))) /* a glob */
        return false;
    *text = inside;
    return true;
}

struct span scalar_strip_markup(struct span text)
{
    if (text.n > 0 && is_one_of(text.p[0], "*`")) {
        if (!span_starts(text, "***"))
            strip(&text, "**");
        if (!strip(&text, "`"))
            strip(&text, "``");
    }
    return text;
}

/* The length of the number that opens the text, such as -1,234.50, or 0. */
static size_t number_length(struct span text)
{
    size_t sign = is_one_of(text.p[0], "+-");
    size_t first = prefix_length(span_after(text, sign), DIGITS), digits = first, at = sign + first;
    bool zero = first > 0 && text.p[sign] == '0';
    if (first == 0 || (zero && first > 1))
        return 0;
    while (first <= 3 && !zero && span_starts(span_after(text, at), ",") &&
           prefix_length(span_after(text, at + 1), DIGITS) == 3) {
        at += 4;
        digits += 3;
    }
    size_t fraction = 0;
    if (span_starts(span_after(text, at), "."))
        fraction = prefix_length(span_after(text, at + 1), DIGITS);
    if (digits > DIGITS_MAX || fraction > DIGITS_MAX)
        return 0;
    if (text.p[0] == '+' && first >= PHONE_DIGITS_MIN && at == text.n)
        return 0;
    return fraction > 0 ? at + 1 + fraction : at;
}

/* 5 May, 9 PM and 200 OK are no quantities. In lower case most such words count things: 3 created.
 */
static bool is_date_or_status(struct span word)
{
    static const char capitalized[] =
        " january february march april may june july august september october november december"
        " jan feb mar apr jun jul aug sep oct nov dec accepted conflict continue created error "
        "failed"
        " failure forbidden found gone locked moved processing redirect success timeout "
        "unauthorized unavailable ";
    return word_is_among(word, " am pm ok ") ||
           (is_upper(word.p[0]) && word_is_among(word, capitalized));
}

/* The unit in what follows a number: % or, after a space, one word such as ms, °C or MH/s. */
static struct span unit_of(struct span rest)
{
    struct span unit = span_trim(rest);
    if (span_is(unit, "%"))
        return unit;
    if (unit.n == 0 || unit.n > UNIT_LENGTH_MAX || rest.p[0] != ' ' || is_date_or_status(unit))
        return SPAN_NONE;
    for (size_t i = 0; i < unit.n; i++)
        if (!is_letter(unit.p[i]) && is_ascii(unit.p[i]) && (unit.p[i] != '/' || i == 0))
            return SPAN_NONE;
    return unit;
}

static void write_number(struct buf *out, struct span number)
{
    for (size_t i = 0; i < number.n; i++)
        if (number.p[i] != ',' && number.p[i] != '+')
            buf_add_char(out, number.p[i]);
}

static void write_value(struct buf *out, struct span text)
{
    struct span number = {text.p, text.n > 0 ? number_length(text) : 0};
    struct span unit = number.n > 0 ? unit_of(span_after(text, number.n)) : SPAN_NONE;
    if (number.n > 0 && number.n == text.n) {
        write_number(out, number);
    } else if (unit.n > 0) {
        buf_add(out, SPAN("{\"value\":"));
        write_number(out, number);
        buf_add(out, SPAN(",\"unit\":"));
        js_quote(out, unit);
        buf_add_char(out, '}');
    } else if (span_is(text, "true") || span_is(text, "false") || span_is(text, "null")) {
        buf_add(out, text);
    } else {
        js_quote(out, text);
    }
}

/* Bare digits that a client would respell as a number: it rounds a long id, and makes 1.1 of 1.10.
 * A unit or commas would show a quantity, which can bear that. */
static bool may_be_label(struct span text)
{
    bool is_negative = text.p[0] == '-'; /* as the id of a group chat is, but no version */
    text = span_after(text, is_negative);
    size_t whole = prefix_length(text, DIGITS), fraction = 0;
    if (span_starts(span_after(text, whole), "."))
        fraction = prefix_length(span_after(text, whole + 1), DIGITS);
    if (whole == 0 || whole + (fraction > 0) + fraction != text.n)
        return false;
    return (whole >= SERIAL_DIGITS_MIN && whole + fraction > DOUBLE_DIGITS) ||
           (!is_negative && fraction > 0 && fraction <= MINOR_VERSION_DIGITS &&
            span_ends(text, "0"));
}

/* Whether a text that opens as a number does stays a string under this name. */
static bool is_string(struct span name, struct span text)
{
    const char *underscore = name.n > 0 ? memrchr(name.p, '_', name.n) : NULL;
    struct span last = underscore != NULL ? span_between(underscore + 1, name.p + name.n) : name;
    if (word_is_among(last,
                      " phone tel telephone mobile fax zip postcode pin isbn sku commit sha "))
        return true;
    if (word_is_among(last, " version versions release revision id "))
        return prefix_length(text, DIGITS) < text.n || may_be_label(text);
    if (span_contains(text, " "))
        return word_is_among(last, " code status subject title model street room ") ||
               word_is_among(name, " address name ");
    if (span_contains(text, ","))
        return word_is_among(last, " codes ids pids port ports ");
    if (text.p[0] == '+')
        return word_is_among(last, " code prefix ");
    return may_be_label(text) &&
           !word_is_among(
               last,
               " amount balance cost count difficulty fee price sum supply total value volume ");
}

void scalar_write_member(struct buf *out, struct span name, struct span text)
{
    text = scalar_strip_markup(text);
    if (text.n > 0 && is_one_of(text.p[0], DIGITS "+-") && is_string(name, text))
        js_quote(out, text);
    else
        write_value(out, text);
}

void scalar_write(struct buf *out, struct span text)
{
    scalar_write_member(out, SPAN_NONE, text);
}
