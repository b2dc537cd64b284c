#include "normalize/text/identifier.h"

#include "normalize/text/block.h"
#include "normalize/text/member_name.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

static bool is_alphanumeric(char c)
{
    return is_letter(c) || is_digit(c);
}

static size_t count_of(struct span s, const char *set)
{
    size_t count = 0;
    for (size_t i = 0; i < s.n; i++)
        count += is_one_of(s.p[i], set);
    return count;
}

static struct span without_markup(struct span s)
{
    s = span_after(s, prefix_length(s, "*`(["));
    while (ends_in_one_of(s, "*`)],"))
        s.n--;
    return s;
}

/* src/main, /etc, a.py, 10.0.0.1 or C:\x, but not Inputs/Outputs, MB/s or 0.5. */
static bool is_path(struct span word, bool alone)
{
    size_t slashes = count_of(word, "/"), dots = 0;
    if (slashes > 1 || count_of(word, "\\") > 0 || (slashes == 1 && word.n > 1 && word.p[0] == '/'))
        return true;
    for (size_t i = 0; i + 1 < word.n; i++) {
        if (word.p[i] != '.' || word.p[i + 1] == '.' || (i > 0 && word.p[i - 1] == '.'))
            continue;
        if (alone || !is_digit(word.p[i + 1]) || ++dots > 1)
            return true;
    }
    return slashes == 1 && alone && (!is_upper(word.p[0]) || span_ends(word, "/"));
}

/* A flag such as -x, or a name that opens or ends with a symbol: _id, $HOME, #port, C++. */
static bool has_sigil(struct span word)
{
    size_t sigils = prefix_length(word, "-_$@#~%&");
    return (sigils > 0 && sigils < word.n && is_letter(word.p[sigils])) ||
           (is_letter(word.p[0]) && ends_in_one_of(word, "+#_"));
}

/* runs-on, Content-Type and 2031-03-09, but not E-mail, nor "24-hour" within a caption. */
static bool is_hyphenated_name(struct span word, bool alone)
{
    size_t hyphens = count_of(span_after(word, 1), "-");
    if (hyphens == 0)
        return false;
    if (alone)
        return !is_upper(word.p[0]) || count_of(word, UPPER DIGITS) > 1;
    return count_of(word, DIGITS) > 0 && (hyphens > 1 || is_lower(word.p[0]));
}

/* `alone` says that the word is the whole key. */
static bool is_identifier(struct span word, bool alone)
{
    if (is_path(word, alone) || has_sigil(word))
        return true;
    if (count_of(span_after(word, 1), is_lower(word.p[0]) ? ":@=[(" : ":@=[") > 0 &&
        !span_ends(word, ":"))
        return true;
    if (word.n >= ID_LENGTH_MIN && is_alphanumeric(word.p[0])) /* it keeps its spelling */
        return false;
    bool has_upper = count_of(word, UPPER) > 0;
    if (span_contains(word, "__") || (has_upper && span_contains(word, "_")))
        return true;
    if (alone && has_upper && is_alphanumeric(word.p[0]) && !is_upper(word.p[0])) /* camelCase */
        return true;
    return is_hyphenated_name(word, alone);
}

bool key_has_identifier(struct span key)
{
    if (span_starts(key, "`") && count_of(key, UPPER) > 0 && key.n < ID_LENGTH_MIN)
        return true;
    key = without_markup(key);
    if (span_starts(key, "__") && key.n > 2 && is_upper(key.p[2])) /* __Bold:__ */
        key = span_after(key, 2);
    if (span_ends(key, "__") && is_upper(key.p[0]))
        key.n -= 2;
    bool alone = !span_contains(key, " ");
    while (key.n > 0) {
        struct span word = without_markup(span_cut(&key, ' '));
        if (word.n > 0 && is_identifier(word, alone))
            return true;
    }
    return false;
}

bool key_is_config_style(struct span key)
{
    return key.n > 0 && is_lower(key.p[0]) && prefix_length(key, LOWER DIGITS "_") == key.n;
}

bool key_is_pascal_case(struct span key)
{
    size_t capitals = prefix_length(key, UPPER);
    return capitals > 0 && key.n < ID_LENGTH_MIN &&
           prefix_length(key, LOWER UPPER DIGITS) == key.n &&
           count_of(span_after(key, capitals), UPPER) > 0 && count_of(key, LOWER) > 0;
}
