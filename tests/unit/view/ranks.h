/* Small vocabularies for tests. */
#pragma once

#include "normalize/view/tokens.h"

static inline void add_rank(struct buf *file, struct span token, size_t rank, const char *line_end)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < token.n; i += 3) {
        uint32_t bits = 0;
        for (size_t k = i; k < i + 3; k++)
            bits = bits << 8 | (k < token.n ? (unsigned char)token.p[k] : 0);
        for (size_t k = 0; k < 4; k++)
            buf_add_char(file, (char)(i + k <= token.n ? digits[bits >> (18 - 6 * k) & 63] : '='));
    }
    buf_printf(file, " %zu%s", rank, line_end);
}

/* A .tiktoken file of every byte and then the merges, which stand between bars. */
static inline void add_ranks(struct buf *file, const char *merges, const char *line_end)
{
    size_t rank = 0;
    for (; rank < 256; rank++)
        add_rank(file, (struct span){&(char){(char)rank}, 1}, rank, line_end);
    for (struct span rest = span_of(merges); rest.n > 0; rank++)
        add_rank(file, span_cut(&rest, '|'), rank, line_end);
}

static inline struct vocabulary *vocabulary_with(enum encoding encoding, const char *merges)
{
    struct buf file = {0}, why = {0};
    add_ranks(&file, merges, "\n");
    struct vocabulary *vocabulary = vocabulary_new(encoding, buf_span(&file), &why);
    buf_free(&file);
    buf_free(&why);
    return vocabulary;
}
