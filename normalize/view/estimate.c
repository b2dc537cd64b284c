/* A count by runs of character classes. */
#include <ctype.h>

#include "normalize/view/weight.h"

uint64_t estimate_weight(enum model model, struct span text)
{
    (void)model;
    uint64_t tokens = 0;
    for (size_t i = 0, run = 0, last = 0; i < text.n; i++) {
        unsigned char c = (unsigned char)text.p[i];
        size_t longest = isdigit(c) ? 3 : isalpha(c) ? 8 : c < 0x80 ? 4 : 2;
        run = longest == last ? run + 1 : 0;
        tokens += c != ' ' && run % longest == 0;
        last = longest;
    }
    return tokens * TOKEN_WEIGHT;
}
