#include "normalize/text/pair.h"

#define KEY_WORDS_MAX 5

/*
 * Quotations, tags, comments and the members of broken JSON have no key. Nor has a line that opens
 * with a bracket, such as a link, a check box or a log's prefix, unless it is `[name]: value`.
 */
static bool may_open_key(struct span line)
{
    if (line.p[0] != '[')
        return !is_one_of(line.p[0], "\"'<>|!;{") && !span_starts(line, "//");
    const char *closer = memchr(line.p, ']', line.n);
    return closer != NULL && span_starts(span_between(closer, line.p + line.n), "]:");
}

/* The length of the separator at `at`, with the emphasis that it closes, or 0. */
static size_t separator_at(struct span line, size_t at, bool emphasized)
{
    struct span rest = span_after(line, at);
    size_t length = 0;
    if (rest.p[0] == ':')
        length = 1 + (emphasized ? prefix_length(span_after(rest, 1), "*_") : 0);
    else if (span_starts(rest, " = "))
        length = 2;
    return length > 0 && (length == rest.n || is_blank(rest.p[length])) ? length : 0;
}

/* Whether a colon that closes no key is part of a time or a URL, which a key would take apart. */
static bool is_inner_colon(struct span line, size_t at)
{
    return at > 0 && at + 1 < line.n &&
           (line.p[at + 1] == '/' || (is_digit(line.p[at - 1]) && is_digit(line.p[at + 1])));
}

/* Finds where the key ends. Returns the length of the separator there, or 0 if there is no key. */
static size_t find_separator(struct span line, size_t *at)
{
    size_t words = 1, brackets = 0;
    bool in_code = false, named = false, emphasized = line.p[0] == '_';
    for (*at = 0; *at < line.n && words <= KEY_WORDS_MAX; ++*at) {
        char c = line.p[*at];
        if (is_letter(c) || is_digit(c) || !is_ascii(c)) {
            named = true;
            continue;
        }
        size_t length = brackets == 0 && !in_code ? separator_at(line, *at, emphasized) : 0;
        if (length > 0)
            return named ? length : 0;
        if (c == ':' && is_inner_colon(line, *at))
            return 0;
        words += is_blank(c) && *at + 1 < line.n && !is_one_of(line.p[*at + 1], " \t:=");
        brackets += is_one_of(c, "([{");
        brackets -= brackets > 0 && is_one_of(c, ")]}");
        in_code ^= c == '`';
        emphasized |= c == '*';
    }
    return 0;
}

/* In `**Key: value**` the marks that open the key close the value. */
static void drop_closing_marks(struct block *block)
{
    size_t marks = prefix_length(block->key, "*");
    struct span words = span_after(block->key, marks), *value = &block->value;
    if (marks > 0 && value->n > marks && !span_contains(words, "*") &&
        prefix_length(span_after(*value, value->n - marks), "*") == marks)
        value->n -= marks;
}

void pair_split(struct block *block)
{
    struct span line = block->line;
    size_t at = 0, length = may_open_key(line) ? find_separator(line, &at) : 0;
    if (length == 0)
        return;
    block->key = span_trim((struct span){line.p, at});
    block->value = span_trim(span_after(line, at + length));
    block->kind = block->value.n > 0 ? BLOCK_PAIR : BLOCK_LABEL;
    block->bold = span_contains(block->key, "**");
    if (length == 1)
        drop_closing_marks(block);
}
