#include "config/suggest.h"

#include <ctype.h>
#include <sys/param.h>

enum { LONGEST = 40 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`. */
static size_t edit_distance(struct span a, struct span b)
{
    size_t d[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a.n; i++) {
        for (size_t j = 0; j <= b.n; j++) {
            if (i == 0 || j == 0) {
                d[i][j] = i + j;
                continue;
            }
            size_t changed = d[i - 1][j - 1] + !same_letter(a.p[i - 1], b.p[j - 1]);
            d[i][j] = MIN(changed, MIN(d[i - 1][j], d[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a.p[i - 1], b.p[j - 2]) &&
                same_letter(a.p[i - 2], b.p[j - 1]))
                d[i][j] = MIN(d[i][j], d[i - 2][j - 2] + 1);
        }
    }
    return d[a.n][b.n];
}

void suggestion_offer(struct suggestion *s, const char *name)
{
    buf_printf(&s->known, "%s%s", s->known.n > 0 ? ", " : "", name);
    struct span offered = span_of(name);
    if (s->typed.n > LONGEST || offered.n > LONGEST)
        return;
    size_t distance = edit_distance(s->typed, offered);
    bool near = distance <= (MIN(s->typed.n, offered.n) + 2) / 3 ||
                span_starts_nocase(s->typed, name) || span_ends(s->typed, name);
    if (near && (s->best == NULL || distance < s->distance)) {
        s->best = name;
        s->distance = distance;
    }
}

void suggestion_finish(struct suggestion *s, struct buf *out)
{
    if (s->best != NULL)
        buf_printf(out, "did you mean \"%s\"?", s->best);
    else
        buf_printf(out, "known: %s", s->known.n > 0 ? buf_string(&s->known) : "none");
    buf_free(&s->known);
}
