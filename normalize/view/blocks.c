#include "normalize/view/blocks.h"

#include "json/json.h"

/* An answer may repeat a file, or only look as if it did. This bounds what restoring it takes. */
#define FILE_COPIES_MAX 4

struct span block_text(struct span block)
{
    struct span type = js_get(block, "type"), text = SPAN_NONE;
    if (js_is(type, "text"))
        text = js_get(block, "text");
    else if (js_is(type, "resource"))
        text = js_get(js_get(block, "resource"), "text");
    return js_type(text) == JS_STRING ? text : SPAN_NONE;
}

size_t blocks_tokens(struct span blocks, const struct counter *counter, size_t limit)
{
    size_t total = 0;
    for (struct js_walk w = js_elements(blocks); total <= limit && js_next(&w);) {
        struct span text = block_text(w.value);
        if (text.n > 0)
            total += tokens_count_up_to(counter, text, limit);
    }
    return total <= limit ? total : SIZE_MAX;
}

void blocks_add_text_resources(struct buf *out, struct span blocks)
{
    size_t start = out->n;
    for (struct js_walk w = js_elements(blocks); js_next(&w);) {
        if (block_text(w.value).n > 0) {
            buf_add_char(out, out->n == start ? '[' : ',');
            buf_add(out, w.value);
        }
    }
    if (out->n > start)
        buf_add_char(out, ']');
}

/* Writes the array of the upstream's own blocks. `files` gains a span for each block: the base64
 * of one that we made, or else absent. */
static void sort_out_files(struct buf *own, struct buf *files, struct span blocks)
{
    for (struct js_walk w = js_elements(blocks); js_next(&w);) {
        struct span file = js_get(w.value, "data");
        if (file.n == 0)
            file = js_get(js_get(w.value, "resource"), "blob");
        if (js_type(file) == JS_STRING && span_ends(w.value, MOVED_FILE_ENDING)) {
            file = (struct span){file.p + 1, file.n - 2};
        } else {
            file = SPAN_NONE;
            buf_add_char(own, own->n == 0 ? '[' : ',');
            buf_add(own, w.value);
        }
        buf_add_bytes(files, &file, sizeof file);
    }
    if (own->n > 0)
        buf_add_char(own, ']');
}

/* False if the files would take more than `room`. */
static bool write_with_files(struct buf *out, struct span json, const struct buf *files,
                             size_t room)
{
    const struct span opening = SPAN(ATTACHMENT_OPENING), *file = (const struct span *)files->p;
    char *at, *end;
    while (json.n > 0 && (at = memmem(json.p, json.n, opening.p, opening.n)) != NULL) {
        size_t index = strtoul(at + opening.n, &end, 10) - 1;
        if (*end == ']' && index < files->n / sizeof *file && file[index].n > 0) {
            if (file[index].n > room)
                return false;
            room -= file[index].n;
            buf_add(out, span_between(json.p, at));
            buf_add(out, file[index]);
            end++;
        } else {
            buf_add(out, span_between(json.p, end));
        }
        json = span_between(end, json.p + json.n);
    }
    buf_add(out, json);
    return true;
}

bool blocks_restore_files(struct answer *answer, struct buf *storage)
{
    if (!span_ends(answer->blocks, MOVED_FILE_ENDING "]"))
        return false;
    enum { PARTS = 4 };
    struct span *parts[PARTS] = {&answer->blocks, &answer->payload, &answer->upstream,
                                 &answer->text};
    struct buf files = {0};
    sort_out_files(storage, &files, answer->blocks);
    size_t ends[PARTS] = {storage->n}, room = FILE_COPIES_MAX * answer->blocks.n;
    bool fits = true;
    for (size_t i = 1; fits && i < PARTS; ends[i++] = storage->n)
        fits = write_with_files(storage, *parts[i], &files, room);
    for (size_t i = 0, start = 0; fits && i < PARTS; start = ends[i++])
        *parts[i] =
            ends[i] > start ? (struct span){storage->p + start, ends[i] - start} : SPAN_NONE;
    buf_free(&files);
    return fits;
}

struct span layout_shared_annotations(struct span layout)
{
    struct span shared = SPAN_NONE;
    for (struct js_walk w = js_elements(layout); js_next(&w);) {
        if (!js_is(js_get(w.value, "type"), "text"))
            continue;
        struct span own = js_get(w.value, "annotations");
        if (own.n == 0 || (shared.n > 0 && !span_equal(own, shared)))
            return SPAN_NONE;
        shared = own;
    }
    return shared;
}

size_t layout_run_length(struct span run)
{
    int64_t count;
    return js_to_int(js_get(run, "count"), &count) && count > 1 ? (size_t)count : 1;
}

bool layout_fits_texts(struct span layout, struct span texts)
{
    struct js_walk text = js_elements(texts);
    for (struct js_walk run = js_elements(layout); js_next(&run);) {
        bool is_text = js_is(js_get(run.value, "type"), "text");
        for (size_t left = layout_run_length(run.value); is_text && left > 0; left--)
            if (!js_next(&text))
                return false;
    }
    return texts.n > 0 && !js_next(&text);
}
