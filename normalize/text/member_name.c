#include "normalize/text/member_name.h"

#include <assert.h>

#include "normalize/text/block.h"
#include "json/json.h"

/* A letter or digit with its accents, or else a symbol. Unicode counts the parts of some emoji
 * among the letters (U+2139) and accents (U+FE0F, U+20E3). */
#define LETTERS                                                                                    \
    "((?!\\x{2139})[\\pL\\pN](?:[\\pL\\pN]|(?![\\x{FE0F}\\x{20E3}])\\pM)*+)|[^\\0-\\x7f]"
#define LOWER_OR_SPACE "${1:+\\L$1: }"

static bool is_word_byte(char c)
{
    return is_letter(c) || is_digit(c) || !is_ascii(c);
}

/*
 * Lowers the letters of every script and blanks the symbols. PCRE2 has the Unicode tables, and
 * unlike towlower() needs no locale. A word that is not UTF-8 comes back as it is.
 */
static struct span fold(struct name_builder *builder, struct span word)
{
    if (builder->letters == NULL) {
        int error;
        size_t offset;
        builder->letters = pcre2_compile((PCRE2_SPTR)LETTERS, PCRE2_ZERO_TERMINATED,
                                         PCRE2_UTF | PCRE2_UCP, &error, &offset, NULL);
        builder->match = pcre2_match_data_create(2, NULL);
        assert(builder->letters != NULL && builder->match != NULL);
    }
    size_t length = 2 * word.n + 1; /* a letter's lower case is at most one byte longer */
    char *folded = buf_room(&builder->folded, length);
    int count = pcre2_substitute(builder->letters, (PCRE2_SPTR)word.p, word.n, 0,
                                 PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_EXTENDED,
                                 builder->match, NULL, (PCRE2_SPTR)LOWER_OR_SPACE,
                                 PCRE2_ZERO_TERMINATED, (PCRE2_UCHAR *)folded, &length);
    return count >= 0 ? (struct span){folded, length} : word;
}

static void separate(struct buf *name)
{
    if (name->n > 0)
        buf_add_char(name, '_');
}

/* Adds each run of letters and digits. The comma in 1,000 is not a separator. */
static void add_snake_case(struct buf *name, struct span word)
{
    for (size_t at = 0, end; at < word.n; at = end + 1) {
        for (end = at; end < word.n && is_word_byte(word.p[end]);)
            end++;
        if (end == at)
            continue;
        if (at < 2 || word.p[at - 1] != ',' || !is_digit(word.p[at - 2]) || !is_digit(word.p[at]))
            separate(name);
        size_t start = name->n;
        js_escape(name, (struct span){word.p + at, end - at});
        for (char *p = name->p + start; p < name->p + name->n; p++)
            *p = (char)(is_letter(*p) ? *p | 0x20 : *p);
    }
}

static void add_word(struct name_builder *builder, struct span word)
{
    while (word.n > 0 && !is_word_byte(word.p[0]))
        word = span_after(word, 1);
    while (word.n > 0 && !is_word_byte(word.p[word.n - 1]))
        word.n--;
    size_t characters = 0;
    bool ascii = true;
    for (size_t i = 0; i < word.n; i++) {
        characters += (word.p[i] & 0xc0) != 0x80;
        ascii &= is_ascii(word.p[i]);
    }
    if (characters >= ID_LENGTH_MIN) {
        separate(&builder->name);
        js_escape(&builder->name, word);
    } else {
        add_snake_case(&builder->name, ascii ? word : fold(builder, word));
    }
}

/* The sign or comparator before a number, without which "<5" and ">5" would be one name. */
static struct span sign_of(struct span words)
{
    static const char *const signs[] = {"<=", ">=", "≤", "≥", "<", ">", "+", "-", "−"};
    for (size_t i = 0; words.n > 0 && !is_letter(words.p[0]) && i < COUNT(signs); i++) {
        if (span_starts(words, signs[i])) {
            struct span sign = {words.p, strlen(signs[i])};
            struct span rest = span_trim(span_after(words, sign.n));
            return rest.n > 0 && is_digit(rest.p[0]) ? sign : SPAN_NONE;
        }
    }
    return SPAN_NONE;
}

struct span member_name(struct name_builder *builder, struct span words)
{
    struct span sign = sign_of(words);
    builder->name.n = 0;
    for (struct span rest = words; rest.n > 0;)
        add_word(builder, span_cut(&rest, ' '));
    if (sign.n > 0) {
        buf_room(&builder->name, sign.n);
        memmove(builder->name.p + sign.n, builder->name.p, builder->name.n);
        memcpy(builder->name.p, sign.p, sign.n);
        builder->name.n += sign.n;
    }
    if (builder->name.n == 0)
        js_escape(&builder->name, span_after(words, prefix_length(words, "_")));
    return buf_span(&builder->name);
}

struct span member_name_of_heading(struct name_builder *builder, struct span words)
{
    size_t end = prefix_length(words, "*`:([{ ");
    while (end < words.n && !is_one_of(words.p[end], ":()[]{}"))
        end++;
    return member_name(builder, span_trim((struct span){words.p, end}));
}

void name_builder_free(struct name_builder *builder)
{
    buf_free(&builder->name);
    buf_free(&builder->folded);
    pcre2_match_data_free(builder->match);
    pcre2_code_free(builder->letters);
}

/* Captions, which may become snake_case, as against names whose spelling matters */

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

struct span key_without_markup(struct span s)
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
    key = key_without_markup(key);
    if (span_starts(key, "__") && key.n > 2 && is_upper(key.p[2])) /* __Bold:__ */
        key = span_after(key, 2);
    if (span_ends(key, "__") && is_upper(key.p[0]))
        key.n -= 2;
    bool alone = !span_contains(key, " ");
    while (key.n > 0) {
        struct span word = key_without_markup(span_cut(&key, ' '));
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
