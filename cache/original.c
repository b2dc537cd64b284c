#include "cache/original.h"

#include <sys/param.h>
#include <zstd.h>

#include "json/json.h"

enum {
    /* Level 1 finds few matches in a prefix: on Ergo's answers it took three times the room. */
    LEVEL = 3,
    /* Past this size, level 3 alone no longer reaches from the original back into the prefix. */
    LONG_RANGE_FROM = 1 << 20,
    LONG_RANGE_MATCH_MIN = 32,
    WINDOW_LOG_MAX = 27,
};

static void reach_whole_prefix(ZSTD_CCtx *zstd, size_t size)
{
    int window_log = 64 - __builtin_clzll(size);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, MIN(window_log, WINDOW_LOG_MAX));
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_enableLongDistanceMatching, 1);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_ldmMinMatch, LONG_RANGE_MATCH_MIN);
}

void original_compress(struct buf *out, struct span bytes, struct span prefix)
{
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    if (zstd == NULL)
        abort();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1); /* shows a prefix that is not the same */
    if (bytes.n + prefix.n > LONG_RANGE_FROM)
        reach_whole_prefix(zstd, bytes.n + prefix.n);
    ZSTD_CCtx_refPrefix(zstd, prefix.p, prefix.n);
    size_t room = ZSTD_compressBound(bytes.n);
    size_t size = ZSTD_compress2(zstd, buf_room(out, room), room, bytes.p, bytes.n);
    if (ZSTD_isError(size))
        abort(); /* with that much room, only an allocation can fail */
    out->n += size;
    ZSTD_freeCCtx(zstd);
}

bool original_decompress(struct buf *out, struct span compressed, struct span prefix, size_t size)
{
    if (ZSTD_getFrameContentSize(compressed.p, compressed.n) != size)
        return false;
    ZSTD_DCtx *zstd = ZSTD_createDCtx();
    if (zstd == NULL)
        abort();
    ZSTD_DCtx_refPrefix(zstd, prefix.p, prefix.n);
    bool is_whole =
        ZSTD_decompressDCtx(zstd, buf_room(out, size), size, compressed.p, compressed.n) == size;
    out->n += is_whole ? size : 0;
    ZSTD_freeDCtx(zstd);
    return is_whole;
}

static void write_body_as_result(struct buf *out, struct original body)
{
    buf_add_string(out, "\"content\":[{\"type\":\"text\",\"text\":");
    js_quote(out, body.bytes);
    buf_add_string(out, body.status >= 400 ? "}],\"isError\":true" : "}],\"isError\":false");
}

struct span original_write_members(struct buf *out, struct original original, bool with_content)
{
    struct span meta = SPAN_NONE;
    if (original.status != 0) {
        if (with_content)
            write_body_as_result(out, original);
        return meta;
    }
    struct span structured = js_get(original.bytes, "structuredContent");
    bool is_all_content =
        js_type(structured) <= JS_NULL && js_type(js_get(original.bytes, "content")) <= JS_NULL;

    /* Older clients need an object there. In front, any other value is found without a search. */
    bool is_moved = with_content && js_type(structured) != JS_OBJECT;
    if (is_moved)
        js_add_member(out, "structuredContent", structured);
    for (struct js_walk w = js_members(original.bytes); js_next(&w);) {
        if (is_moved && js_is(w.name, "structuredContent"))
            continue;
        bool is_content = is_all_content || js_is(w.name, "content") ||
                          js_is(w.name, "structuredContent") || js_is(w.name, "isError");
        if (js_is(w.name, "_meta")) {
            meta = w.value;
        } else if (!js_is(w.name, "resultType") && (with_content || !is_content)) {
            js_comma(out);
            buf_add(out, span_between(w.name.p, w.value.p + w.value.n));
        }
    }
    return meta;
}
