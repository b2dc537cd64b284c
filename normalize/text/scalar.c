#include "normalize/text/scalar.h"

#include "normalize/text/block.h"
#include "json/json.h"

#define DIGITS "0123456789"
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

/* 5 May and 9 PM are no quantities. */
static bool is_calendar_word(struct span word)
{
    static const char *const months[] = {"January",   "February", "March",    "April",
                                         "May",       "June",     "July",     "August",
                                         "September", "October",  "November", "December"};
    for (size_t i = 0; i < COUNT(months); i++)
        if (span_is(word, months[i]) || span_equal(word, (struct span){months[i], 3}))
            return true;
    return span_is_nocase(word, "am") || span_is_nocase(word, "pm");
}

/* Nor are 200 OK and 403 Forbidden. In lower case most of these words count things: 3 created. */
static bool is_status_word(struct span word)
{
    static const char *const words[] = {
        "Accepted",   "Conflict",  "Continue", "Created", "Error",        "Failed",
        "Failure",    "Forbidden", "Found",    "Gone",    "Locked",       "Moved",
        "Processing", "Redirect",  "Success",  "Timeout", "Unauthorized", "Unavailable"};
    for (size_t i = 0; is_upper(word.p[0]) && i < COUNT(words); i++)
        if (span_is_nocase(word, words[i]))
            return true;
    return span_is_nocase(word, "ok");
}

/* The unit in what follows a number: % or, after a space, one word such as ms, °C or MH/s. */
static struct span unit_of(struct span rest)
{
    struct span unit = span_trim(rest);
    if (span_is(unit, "%"))
        return unit;
    if (unit.n == 0 || unit.n > UNIT_LENGTH_MAX || rest.p[0] != ' ' || is_calendar_word(unit) ||
        is_status_word(unit))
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

static bool last_word_is_one_of(struct span name, const char *const *words)
{
    const char *underscore = name.n > 0 ? memrchr(name.p, '_', name.n) : NULL;
    struct span last = underscore != NULL ? span_between(underscore + 1, name.p + name.n) : name;
    while (*words != NULL && !span_is(last, *words))
        words++;
    return *words != NULL;
}

/* Bare digits that a client would respell as a number: it rounds a long id, and makes 1.1 of 1.10.
 * A sign, a unit or commas would show a quantity, which can bear that. */
static bool may_be_label(struct span text)
{
    size_t whole = prefix_length(text, DIGITS), fraction = 0;
    if (span_starts(span_after(text, whole), "."))
        fraction = prefix_length(span_after(text, whole + 1), DIGITS);
    if (whole == 0 || whole + (fraction > 0) + fraction != text.n)
        return false;
    return (whole >= SERIAL_DIGITS_MIN && whole + fraction > DOUBLE_DIGITS) ||
           (fraction > 0 && fraction <= MINOR_VERSION_DIGITS && span_ends(text, "0"));
}

/* Whether a text that opens with a digit stays a string under this name. */
static bool is_string(struct span name, struct span text)
{
    static const char *const amounts[] = {"amount", "balance", "cost", "count",  "difficulty",
                                          "fee",    "price",   "sum",  "supply", "total",
                                          "value",  "volume",  NULL};
    static const char *const not_quantities[] = {"code", "status", "subject", "title", NULL};
    static const char *const lists[] = {"codes", "ids", "pids", "port", "ports", NULL};
    if (last_word_is_one_of(name, (const char *[]){"version", NULL}))
        return prefix_length(text, DIGITS) < text.n || may_be_label(text);
    if (span_contains(text, " "))
        return last_word_is_one_of(name, not_quantities) || span_is(name, "address") ||
               span_is(name, "name");
    if (span_contains(text, ","))
        return last_word_is_one_of(name, lists);
    return may_be_label(text) && !last_word_is_one_of(name, amounts);
}

void scalar_write_member(struct buf *out, struct span name, struct span text)
{
    text = scalar_strip_markup(text);
    if (text.n > 0 && is_digit(text.p[0]) && is_string(name, text))
        js_quote(out, text);
    else
        write_value(out, text);
}

void scalar_write(struct buf *out, struct span text)
{
    scalar_write_member(out, SPAN_NONE, text);
}
