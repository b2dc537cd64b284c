#include "proxy/core/entry/original_tokens.h"

#include <sys/param.h>

#include "normalize/view/blocks.h"
#include "json/json.h"

/* The figure is only a statistic, so it must not make a large miss slower. */
enum { SAMPLE_BYTES = 16 << 10 };

static uint64_t scale(uint64_t tokens, uint64_t sampled, uint64_t total)
{
    return sampled > 0 ? tokens * total / sampled : 0;
}

static uint64_t count_text(struct span text, const struct counter *counter)
{
    struct span sample = {text.p, MIN(text.n, SAMPLE_BYTES)};
    return scale(tokens_count(counter, sample), sample.n, text.n);
}

/* Adds the text of about `limit` bytes of a JSON string, and returns how many it took. */
static size_t add_beginning(struct buf *out, struct span string, size_t limit)
{
    size_t end = 1;
    while (end < string.n - 1 && end < limit)
        end += string.p[end] != '\\' ? 1 : string.p[end + 1] == 'u' ? 6 : 2;
    struct buf quoted = {0};
    buf_add_bytes(&quoted, string.p, end);
    buf_add_char(&quoted, '"');
    js_unquote(out, buf_span(&quoted));
    buf_free(&quoted);
    return end + 1;
}

static uint64_t count_blocks(struct span blocks, const struct counter *counter)
{
    struct buf sample = {0};
    size_t sampled = 0, total = 0;
    for (struct js_walk w = js_elements(blocks); js_next(&w);) {
        struct span string = block_text(w.value);
        total += string.n;
        if (string.n > 0 && sampled < SAMPLE_BYTES)
            sampled += add_beginning(&sample, string, SAMPLE_BYTES - sampled);
    }
    uint64_t tokens = sample.n > 0 ? tokens_count(counter, buf_span(&sample)) : 0;
    buf_free(&sample);
    return scale(tokens, sampled, total);
}

uint64_t original_tokens(const struct upstream_reply *reply, const struct counter *counter)
{
    if (reply->kind != REPLY_RESULT)
        return reply->text.n > 0 ? count_text(reply->text, counter) : 0;
    uint64_t tokens = count_blocks(js_get(reply->text, "content"), counter);
    struct span structured = tokens == 0 ? js_get(reply->text, "structuredContent") : SPAN_NONE;
    return structured.n > 0 ? count_text(structured, counter) : tokens;
}
