#include "cache/abbreviation.h"

#define MARKER '\1'

/* The nth marker stands for the nth phrase, so this list is part of the store's format. If the
 * envelope changes, entries only grow. */
static const char *const phrases[] = {
    "],\"structuredContent\":{\"success\":true,\"data\":",
    ",\"meta\":{\"format\":\"",
    "\",\"endpoint\":\"",
    "\",\"timestamp\":\"",
    "\",\"execution_time_ms\":",
    ",\"result_size_bytes\":",
    ",\"is_truncated\":false,\"token_estimate\":",
    ",\"token_breakdown\":{\"data\":",
    ",\"metadata\":",
    ",\"status\":",
};

bool abbreviation_is_possible(struct span text)
{
    return text.n > 0 && memchr(text.p, MARKER, text.n) == NULL;
}

void abbreviation_write(struct buf *out, struct span text)
{
    for (size_t i = 0; i < COUNT(phrases) && text.n > 0; i++) {
        struct span phrase = span_of(phrases[i]);
        const char *at = memmem(text.p, text.n, phrase.p, phrase.n);
        if (at == NULL)
            break;
        buf_add(out, span_between(text.p, at));
        buf_add_char(out, MARKER);
        text = span_after(text, (size_t)(at - text.p) + phrase.n);
    }
    buf_add(out, text);
}

void abbreviation_expand(struct buf *out, struct span abbreviated)
{
    for (size_t i = 0; i < COUNT(phrases) && abbreviated.n > 0; i++) {
        const char *at = memchr(abbreviated.p, MARKER, abbreviated.n);
        if (at == NULL)
            break;
        buf_add(out, span_cut(&abbreviated, MARKER));
        buf_add_string(out, phrases[i]);
    }
    buf_add(out, abbreviated);
}
