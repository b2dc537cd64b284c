/* Lists of words, written as one string in lower case with a space on both sides of each word. */
#pragma once

#include "base/span.h"

/* Whether the list has the word, in any letter case. */
static inline bool word_is_among(struct span word, const char *list)
{
    char wanted[32] = " ";
    if (word.n == 0 || word.n > sizeof wanted - sizeof "  ")
        return false;
    for (size_t i = 0; i < word.n; i++) {
        char c = word.p[i];
        if (c == ' ' || c == '\0')
            return false;
        wanted[1 + i] = (char)(c >= 'A' && c <= 'Z' ? c | 0x20 : c);
    }
    wanted[1 + word.n] = ' ';
    return strstr(list, wanted) != NULL;
}

/* The same for any of several words that have spaces between them. */
static inline bool any_word_is_among(struct span words, const char *list)
{
    while (words.n > 0)
        if (word_is_among(span_cut(&words, ' '), list))
            return true;
    return false;
}
