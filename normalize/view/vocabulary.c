/* A .tiktoken file: one token a line, as base64, a space and its rank. */
#include "normalize/view/vocabulary.h"

#include <assert.h>

#include "normalize/view/hash.h"
#include "json/json.h"

#define FILE_MAX (64 << 20)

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

uint32_t vocabulary_rank(const struct vocabulary *vocabulary, struct span bytes)
{
    return *slot_of(vocabulary, bytes);
}

const pcre2_code *vocabulary_splitter(const struct vocabulary *vocabulary)
{
    return vocabulary->splitter;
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
        const char *fault = line.n > 0 ? add_token(v, line) : NULL;
        if (fault != NULL) {
            buf_printf(why, "line %zu: %s", number, fault);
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
