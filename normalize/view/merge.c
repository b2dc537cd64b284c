/* The exact count: split the text into pieces, then merge the bytes of each by rank. */
#include <assert.h>

#include "normalize/view/vocabulary.h"
#include "normalize/view/weight.h"
#include "json/json.h"

/*
 * A long piece is merged a window at a time, which keeps time linear and memory fixed. Where a
 * window ends can change only the few tokens before that point, so those within MARGIN bytes of it
 * (eight times the longest token) are merged again with the next window.
 */
#define WINDOW 4096
#define MARGIN 1024

#define PAIR_NONE UINT64_MAX

/* Tokens are known by the offset of their first byte. */
struct merger {
    const struct vocabulary *vocabulary;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    struct span bytes;
    uint16_t next[WINDOW + 1], previous[WINDOW + 1];
    /* A tournament: leaf bytes.n + i holds the rank of token i joined to the next, then i. Each
     * node holds the lesser of its children, so node 1 is the leftmost pair of the lowest rank. */
    uint64_t pairs[2 * WINDOW];
};

static uint64_t pair_at(const struct merger *m, size_t at)
{
    if (m->next[at] == m->bytes.n)
        return PAIR_NONE;
    struct span joined = {m->bytes.p + at, m->next[m->next[at]] - at};
    uint64_t rank = vocabulary_rank(m->vocabulary, joined);
    return rank == RANK_NONE ? PAIR_NONE : rank << 16 | at;
}

static void play(struct merger *m, size_t node)
{
    uint64_t left = m->pairs[2 * node], right = m->pairs[2 * node + 1];
    m->pairs[node] = left < right ? left : right;
}

static void set_pair(struct merger *m, size_t at, uint64_t pair)
{
    size_t node = m->bytes.n + at;
    m->pairs[node] = pair;
    while ((node /= 2) > 0)
        play(m, node);
}

static void merge(struct merger *m, struct span bytes)
{
    m->bytes = bytes;
    for (size_t at = bytes.n; at-- > 0;) {
        m->next[at] = (uint16_t)(at + 1);
        m->previous[at + 1] = (uint16_t)at;
        m->pairs[bytes.n + at] = pair_at(m, at);
    }
    for (size_t node = bytes.n; node-- > 1;)
        play(m, node);

    while (m->pairs[1] != PAIR_NONE) {
        uint16_t at = (uint16_t)m->pairs[1], gone = m->next[at];
        m->next[at] = m->next[gone];
        m->previous[m->next[at]] = at;
        set_pair(m, gone, PAIR_NONE);
        set_pair(m, at, pair_at(m, at));
        if (at > 0)
            set_pair(m, m->previous[at], pair_at(m, m->previous[at]));
    }
}

static size_t count_piece(struct merger *m, struct span piece)
{
    if (vocabulary_rank(m->vocabulary, piece) != RANK_NONE)
        return 1;
    size_t count = 0;
    while (piece.n > 0) {
        bool last = piece.n <= WINDOW;
        merge(m, (struct span){piece.p, last ? piece.n : WINDOW});
        size_t at = 0;
        for (size_t sure = last ? piece.n : WINDOW - MARGIN; at < sure; at = m->next[at])
            count++;
        piece = span_after(piece, at);
    }
    return count;
}

static size_t count_valid(struct merger *m, struct span text)
{
    size_t count = 0;
    while (text.n > 0) {
        int found = pcre2_match(vocabulary_splitter(m->vocabulary), (PCRE2_SPTR)text.p, text.n, 0,
                                PCRE2_NO_UTF_CHECK, m->match, m->limits);
        /* Every character starts some piece, so only a lack of memory gives no match. */
        size_t length = found > 0 ? pcre2_get_ovector_pointer(m->match)[1] : text.n;
        count += count_piece(m, (struct span){text.p, length});
        text = span_after(text, length);
    }
    return count;
}

size_t merge_count(const struct vocabulary *vocabulary, struct span text)
{
    struct merger merger, *m = &merger; /* 80 KB, of which a word touches a few bytes: not zeroed */
    m->vocabulary = vocabulary;
    m->match = pcre2_match_data_create(1, NULL);
    m->limits = pcre2_match_context_create(NULL);
    assert(m->match != NULL && m->limits != NULL);
    /* The patterns back up over a run at most twice, but a run may be the whole text. */
    pcre2_set_match_limit(m->limits, UINT32_MAX);

    size_t count = 0;
    for (const char *p = text.p, *end = p + text.n; p < end;) {
        const char *start = p;
        for (size_t length; p < end && (length = utf8_length(p, end)) > 0;)
            p += length;
        count += count_valid(m, span_between(start, p));
        if (p < end) /* a byte that is no UTF-8 is a token */
            count++, p++;
    }
    pcre2_match_context_free(m->limits);
    pcre2_match_data_free(m->match);
    return count;
}
