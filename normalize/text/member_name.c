#include "normalize/text/member_name.h"

#include <assert.h>

#include "normalize/text/block.h"
#include "json/json.h"

#define ID_LENGTH_MIN 20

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
static struct span fold(struct keys *keys, struct span word)
{
    if (keys->letters == NULL) {
        int error;
        size_t offset;
        keys->letters = pcre2_compile((PCRE2_SPTR)LETTERS, PCRE2_ZERO_TERMINATED,
                                      PCRE2_UTF | PCRE2_UCP, &error, &offset, NULL);
        keys->match = pcre2_match_data_create(2, NULL);
        assert(keys->letters != NULL && keys->match != NULL);
    }
    size_t length = 2 * word.n + 1; /* a letter's lower case is at most one byte longer */
    char *folded = buf_room(&keys->folded, length);
    int count = pcre2_substitute(keys->letters, (PCRE2_SPTR)word.p, word.n, 0,
                                 PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_EXTENDED, keys->match,
                                 NULL, (PCRE2_SPTR)LOWER_OR_SPACE, PCRE2_ZERO_TERMINATED,
                                 (PCRE2_UCHAR *)folded, &length);
    return count >= 0 ? (struct span){folded, length} : word;
}

static void separate(struct buf *name)
{
    if (name->n > 0)
        buf_add_char(name, '_');
}

/* Adds each run of letters and digits. The commas in 1,000 part nothing. */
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

static void add_word(struct keys *keys, struct span word)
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
        separate(&keys->name);
        js_escape(&keys->name, word);
    } else {
        add_snake_case(&keys->name, ascii ? word : fold(keys, word));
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

struct span key_name(struct keys *keys, struct span words)
{
    struct span sign = sign_of(words);
    keys->name.n = 0;
    for (struct span rest = words; rest.n > 0;)
        add_word(keys, span_cut(&rest, ' '));
    if (sign.n > 0) {
        buf_room(&keys->name, sign.n);
        memmove(keys->name.p + sign.n, keys->name.p, keys->name.n);
        memcpy(keys->name.p, sign.p, sign.n);
        keys->name.n += sign.n;
    }
    if (keys->name.n == 0)
        js_escape(&keys->name, span_after(words, run_of(words, "_")));
    return buf_span(&keys->name);
}

struct span key_of_heading(struct keys *keys, struct span words)
{
    size_t end = run_of(words, "*`:([{ ");
    while (end < words.n && !is_one_of(words.p[end], ":()[]{}"))
        end++;
    return key_name(keys, span_trim((struct span){words.p, end}));
}

void keys_free(struct keys *keys)
{
    buf_free(&keys->name);
    buf_free(&keys->folded);
    pcre2_match_data_free(keys->match);
    pcre2_code_free(keys->letters);
}
