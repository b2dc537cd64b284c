#include "query/evaluation.h"

enum { BLOCK_SIZE = 32768, SMALL_MAX = 2048, ALIGNMENT = 8 };

static size_t step_limit(const struct evaluation *e)
{
    return STEPS_BASE + STEPS_PER_INPUT_BYTE * e->input.n;
}

void evaluation_start(struct evaluation *e, struct span input, struct query_error *error)
{
    *e = (struct evaluation){.input = input, .error = error, .position = 1};
    e->steps_left = step_limit(e);
    e->memory_limit = MEMORY_BASE + MEMORY_PER_INPUT_BYTE * input.n;
}

void evaluation_end(struct evaluation *e)
{
    evaluation_rewind(e, &(struct allocated){0});
    buf_free(&e->blocks);
    buf_free(&e->scratch);
    if (e->unicode != (locale_t)0)
        freelocale(e->unicode);
}

void evaluation_out_of_steps(struct evaluation *e)
{
    evaluation_fail(e, QUERY_LIMIT,
                    "the query takes more than %zu steps (filter earlier, or compute a repeated "
                    "value once with let)",
                    step_limit(e));
}

bool evaluation_reserve(struct evaluation *e, size_t bytes)
{
    if (bytes > e->memory_limit - e->allocated.bytes)
        evaluation_fail(e, QUERY_LIMIT, "the query needs more than %zu bytes of memory",
                        e->memory_limit);
    else
        e->allocated.bytes += bytes;
    return !evaluation_failed(e);
}

bool evaluation_append(struct evaluation *e, struct buf *buf, struct span bytes)
{
    if (!evaluation_reserve(e, bytes.n) || !evaluation_read(e, bytes.n))
        return false;
    buf_add(buf, bytes);
    return true;
}

static void *own(struct evaluation *e, void *block)
{
    buf_add_bytes(&e->blocks, &block, sizeof block);
    e->allocated.blocks++;
    return block;
}

static void *take(struct evaluation *e, size_t bytes)
{
    struct allocated *a = &e->allocated;
    if (bytes > SMALL_MAX)
        return own(e, xmalloc(bytes));
    size_t padding = -bytes % ALIGNMENT;
    if (a->next == NULL || a->room < bytes + padding) {
        a->next = own(e, xmalloc(BLOCK_SIZE));
        a->room = BLOCK_SIZE;
    }
    char *start = a->next;
    a->next += bytes + padding;
    a->room -= bytes + padding;
    return start;
}

void *evaluation_keep(struct evaluation *e, struct buf *buf)
{
    void *kept;
    if (buf->n > SMALL_MAX) {
        kept = own(e, xrealloc(buf->p, buf->n));
        buf->p = NULL;
    } else {
        kept = take(e, buf->n);
        if (buf->n > 0)
            memcpy(kept, buf->p, buf->n);
    }
    buf_free(buf);
    return kept;
}

void *evaluation_alloc(struct evaluation *e, size_t bytes)
{
    return evaluation_reserve(e, bytes) && evaluation_read(e, bytes) ? take(e, bytes) : NULL;
}

void evaluation_rewind(struct evaluation *e, const struct allocated *earlier)
{
    void **blocks = (void **)e->blocks.p;
    for (size_t i = earlier->blocks; i < e->allocated.blocks; i++)
        free(blocks[i]);
    e->blocks.n = earlier->blocks * sizeof *blocks;
    e->allocated = *earlier;
}
