#include "proxy/core/entry/compress.h"

#include <stdatomic.h>
#include <sys/param.h>
#include <zstd.h>

enum {
    /* Level 1 finds few matches in a prefix: on Ergo's answers it took three times the room. */
    LEVEL = 3,
    LIGHT_LEVEL = -1, /* a negative level has no Huffman tables to build */
    /* Past this size, level 3 alone no longer reaches from the text back into the prefix. */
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

static void compress_at(int level, struct buf *out, struct span bytes, struct span prefix)
{
    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    if (zstd == NULL)
        abort();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, level);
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

void compress_against(struct buf *out, struct span bytes, struct span prefix)
{
    compress_at(LEVEL, out, bytes, prefix);
}

void compress_lightly(struct buf *out, struct span bytes, struct span prefix)
{
    compress_at(LIGHT_LEVEL, out, bytes, prefix);
}

/* Making a context would cost a small hit more than using it, so one is kept between uses. */
static _Atomic(ZSTD_DCtx *) spare;

bool decompress_against(struct buf *out, struct span compressed, struct span prefix, size_t size)
{
    if (ZSTD_getFrameContentSize(compressed.p, compressed.n) != size)
        return false;
    ZSTD_DCtx *zstd = atomic_exchange(&spare, NULL);
    if (zstd == NULL && (zstd = ZSTD_createDCtx()) == NULL)
        abort();
    ZSTD_DCtx_refPrefix(zstd, prefix.p, prefix.n);
    bool is_whole =
        ZSTD_decompressDCtx(zstd, buf_room(out, size), size, compressed.p, compressed.n) == size;
    out->n += is_whole ? size : 0;
    ZSTD_freeDCtx(atomic_exchange(&spare, zstd));
    return is_whole;
}
