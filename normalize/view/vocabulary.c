/* Reads a .tiktoken file (one token a line: base64, a space, its rank) and counts with it. */
#include "normalize/view/vocabulary.h"

#include <assert.h>
#include <pcre2.h>

#include "normalize/view/hash.h"
#include "json/json.h"

#define FILE_MAX (64 << 20)
#define RANK_NONE UINT32_MAX

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORD_LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define DIGITS_OR_MARKS "\\p{N}{1,3}| ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* The file holds ranks only; the pattern that splits a text belongs to the encoding. */
static const struct {
    const char *name, *pattern;
    uint32_t count;
} encodings[ENCODING_COUNT] = {
    [ENCODING_CL100K] = {"cl100k_base",
                         CONTRACTION "|" WORD_LEAD "\\p{L}+|" DIGITS_OR_MARKS "[\\r\\n]*|" SPACES,
                         100256},
    [ENCODING_O200K] = {"o200k_base",
                        WORD_LEAD UPPER "*" LOWER "+" CONTRACTION "?|" WORD_LEAD UPPER "+" LOWER
                                        "*" CONTRACTION "?|" DIGITS_OR_MARKS "[\\r\\n/]*|" SPACES,
                        199998},
};

struct vocabulary {
    pcre2_code *splitter;
    struct buf bytes; /* every token, in order of rank */
    uint32_t *starts; /* of each rank in `bytes`, and then the end of the last */
    uint32_t count;
    uint32_t *slots; /* ranks by hash, with linear probing; at most half full */
    size_t mask;
};

static struct span token_of(const struct vocabulary *v, uint32_t rank)
{
    return (struct span){v->bytes.p + v->starts[rank], v->starts[rank + 1] - v->starts[rank]};
}

static uint32_t *slot_of(const struct vocabulary *v, struct span bytes)
{
    size_t i = hash_of(bytes) & v->mask;
    while (v->slots[i] != RANK_NONE && !span_equal(token_of(v, v->slots[i]), bytes))
        i = (i + 1) & v->mask;
    return &v->slots[i];
}

static uint32_t vocabulary_rank(const struct vocabulary *vocabulary, struct span bytes)
{
    return *slot_of(vocabulary, bytes);
}

static bool decode_base64(struct buf *out, struct span text)
{
    static const char digits[64] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    while (span_ends(text, "="))
        text.n--;
    uint32_t bits = 0, count = 0;
    for (size_t i = 0; i < text.n; i++) {
        const char *digit = memchr(digits, text.p[i], sizeof digits);
        if (digit == NULL)
            return false;
        bits = bits << 6 | (uint32_t)(digit - digits);
        count += 6;
        if (count >= 8) {
            count -= 8;
            buf_add_char(out, (char)(bits >> count));
        }
    }
    return text.n > 1;
}

/* Returns what is wrong with the line, or NULL. */
static const char *add_token(struct vocabulary *v, struct span line)
{
    struct span token = span_cut(&line, ' ');
    int64_t rank;
    if (!decode_base64(&v->bytes, token) || !js_to_int(span_trim(line), &rank))
        return "not a token in base64, a space and a rank";
    if (rank != v->count)
        return "the ranks do not count up from 0; is the file complete?";
    v->starts[v->count + 1] = (uint32_t)v->bytes.n;
    uint32_t *slot = slot_of(v, token_of(v, v->count));
    if (*slot != RANK_NONE)
        return "this token came before";
    *slot = v->count++;
    return NULL;
}

static bool add_tokens(struct vocabulary *v, struct span file, struct buf *why)
{
    file = span_skip_bom(file);
    for (size_t number = 1; file.n > 0; number++) {
        struct span line = span_trim(span_cut(&file, '\n'));
        const char *problem = line.n > 0 ? add_token(v, line) : NULL;
        if (problem != NULL) {
            buf_printf(why, "line %zu: %s", number, problem);
            return false;
        }
    }
    return true;
}

static bool check_tokens(const struct vocabulary *v, enum encoding encoding, struct buf *why)
{
    for (enum encoding other = 0; other < ENCODING_COUNT; other++) {
        if (other != encoding && v->count == encodings[other].count) {
            buf_printf(why, "these are the ranks of %s, not %s", encodings[other].name,
                       encodings[encoding].name);
            return false;
        }
    }
    for (unsigned byte = 0; byte < 256; byte++) {
        if (vocabulary_rank(v, (struct span){&(char){(char)byte}, 1}) == RANK_NONE) {
            buf_printf(why, "no token for the byte 0x%02x; is the file complete?", byte);
            return false;
        }
    }
    return true;
}

static void make_room(struct vocabulary *v, struct span file)
{
    size_t lines = 0, slots = 2;
    for (; file.n > 0; span_cut(&file, '\n'))
        lines++;
    while (slots < 2 * lines)
        slots *= 2;
    v->starts = xcalloc(lines + 1, sizeof *v->starts);
    v->slots = memset(xcalloc(slots, sizeof *v->slots), 0xff, slots * sizeof *v->slots);
    v->mask = slots - 1;
}

static pcre2_code *compile(const char *pattern)
{
    int error;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                     PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error, &offset, NULL);
    assert(code != NULL);
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* where it fails, PCRE2 interprets */
    return code;
}

struct vocabulary *vocabulary_new(enum encoding encoding, struct span file, struct buf *why)
{
    if (file.n > FILE_MAX) {
        buf_printf(why, "over %d MiB, which no ranks file is", FILE_MAX >> 20);
        return NULL;
    }
    struct vocabulary *v = xcalloc(1, sizeof *v);
    make_room(v, file);
    if (!add_tokens(v, file, why) || !check_tokens(v, encoding, why)) {
        vocabulary_free(v);
        return NULL;
    }
    v->splitter = compile(encodings[encoding].pattern);
    return v;
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    if (vocabulary == NULL)
        return;
    pcre2_code_free(vocabulary->splitter);
    buf_free(&vocabulary->bytes);
    free(vocabulary->starts);
    free(vocabulary->slots);
    free(vocabulary);
}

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
    /* A tournament tree: leaf bytes.n + i holds the rank of token i joined to the next, then i.
     * Each node holds the lesser of its children, so node 1 is the leftmost pair of the lowest
     * rank. */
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

static void update_node(struct merger *m, size_t node)
{
    uint64_t left = m->pairs[2 * node], right = m->pairs[2 * node + 1];
    m->pairs[node] = left < right ? left : right;
}

static void set_pair(struct merger *m, size_t at, uint64_t pair)
{
    size_t node = m->bytes.n + at;
    m->pairs[node] = pair;
    while ((node /= 2) > 0)
        update_node(m, node);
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
        update_node(m, node);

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
        int found = pcre2_match(m->vocabulary->splitter, (PCRE2_SPTR)text.p, text.n, 0,
                                PCRE2_NO_UTF_CHECK, m->match, m->limits);
        /* Every character starts some piece, so only a lack of memory gives no match. */
        size_t length = found > 0 ? pcre2_get_ovector_pointer(m->match)[1] : text.n;
        count += count_piece(m, (struct span){text.p, length});
        text = span_after(text, length);
    }
    return count;
}

size_t vocabulary_count(const struct vocabulary *vocabulary, struct span text)
{
    struct merger merger, *m = &merger; /* 80 KB, of which a word touches a few bytes: not zeroed */
    m->vocabulary = vocabulary;
    m->match = pcre2_match_data_create(1, NULL);
    m->limits = pcre2_match_context_create(NULL);
    assert(m->match != NULL && m->limits != NULL);
    /* The patterns back up over a run at most twice, but a run may be the whole text. */
    pcre2_set_match_limit(m->limits, UINT32_MAX);

    size_t count = 0;
    while (text.n > 0) {
        size_t valid = utf8_valid_size(text);
        bool has_stray = valid < text.n; /* a byte of invalid UTF-8 is one token */
        count += count_valid(m, (struct span){text.p, valid}) + has_stray;
        text = span_after(text, valid + has_stray);
    }
    pcre2_match_context_free(m->limits);
    pcre2_match_data_free(m->match);
    return count;
}
