#include "config/redact.h"

#include <ctype.h>
#include <sys/param.h>

/* A shorter value, such as "1", is blanked only as a whole word, or no line would be readable. */
enum { MATCHES_INSIDE_WORDS = 4 };

static void add_once(struct strings *secrets, struct buf *form)
{
    if (form->n > 0 && !strings_contain(secrets, buf_string(form)))
        strings_add(secrets, buf_take(form));
    buf_free(form);
}

/* As it is, inside a JSON or Python string, and inside a URL. */
static void add_line(struct strings *secrets, struct span line)
{
    struct buf plain = {0}, quoted = {0}, encoded = {0};
    buf_add(&plain, line);
    for (size_t i = 0; i < line.n; i++) {
        unsigned char c = (unsigned char)line.p[i];
        buf_printf(&quoted, "%s%c", c == '"' || c == '\\' ? "\\" : "", c);
        buf_printf(&encoded, isalnum(c) || strchr("-._~", c) != NULL ? "%c" : "%%%02X", c);
    }
    add_once(secrets, &plain);
    add_once(secrets, &quoted);
    add_once(secrets, &encoded);
}

/* Output is logged line by line, so each line of a value is a secret of its own. */
void redact_add_secret(struct strings *secrets, struct span value)
{
    while (value.n > 0)
        add_line(secrets, span_trim(span_cut(&value, '\n')));
}

static bool is_word_at(struct span text, size_t at)
{
    return at < text.n && isalnum((unsigned char)text.p[at]);
}

/* The length of the secret that starts at text.p[at], or 0. */
static size_t match_length(struct span text, size_t at, bool is_cut, const char *secret)
{
    if (text.p[at] != secret[0])
        return 0;
    size_t length = strlen(secret), n = is_cut ? MIN(length, text.n - at) : length;
    if (n > text.n - at || memcmp(text.p + at, secret, n) != 0)
        return 0;
    bool is_in_word = (at > 0 && is_word_at(text, at - 1)) || is_word_at(text, at + n);
    return length < MATCHES_INSIDE_WORDS && is_in_word ? 0 : n;
}

void redact(struct buf *out, struct span text, bool is_cut, const struct strings *secrets)
{
    size_t blank_until = 0; /* secrets may overlap */
    for (size_t at = 0; at < text.n; at++) {
        bool was_blank = at < blank_until;
        for (size_t i = 0; i < secrets->count; i++) {
            size_t end = at + match_length(text, at, is_cut, secrets->items[i]);
            blank_until = MAX(blank_until, end);
        }
        if (at >= blank_until)
            buf_add_char(out, text.p[at]);
        else if (!was_blank)
            buf_add_string(out, "***");
    }
}
