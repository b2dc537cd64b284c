/*
 * Cuts an answer, or the rest of one of its values, to a size in bytes. Tokens come in only when
 * view.c counts the result and tries again with more room or less. Private to this folder.
 */
#pragma once

#include "normalize/view/envelope.h"
#include "normalize/view/omitted.h"
#include "normalize/view/reader.h"

/* The bytes of data that take about as many tokens as one entry of meta.omitted. */
#define CUT_BYTES 128

/* No value of this size takes more tokens than that entry, however it is spelled or escaped. */
#define TINY_BYTES 24

struct plan {
    size_t room;         /* bytes for all that is shown */
    size_t members_room; /* `data` keeps every member if they fit in this when emptied */
    bool cut_all;        /* cut all but tiny values */
    struct description_room descriptions;
};

/* Set `whole`, and `page` for a later page, and zero the rest. It can be used for many plans. */
struct cutter {
    const struct envelope *whole;
    const struct position *page;

    struct reader readers[PART_COUNT];
    struct buf shown[PART_COUNT], path, last_lines;
    struct omitted omitted, omitted_meta;
};

/* Sets `out`, which borrows from the cutter until the next call. False if the page is not JSON. */
bool cutter_cut(struct cutter *cutter, const struct plan *plan,
                const struct render_options *options, struct envelope *out);
void cutter_free(struct cutter *cutter);

/*
 * minimum.c
 *
 * The least budget that holds a cut first view and every page after it, or `budget` if that is
 * more. It does not depend on cursors or timing, so it holds when the call is made again.
 */
size_t minimum_for_cuts(struct cutter *cutter, size_t budget);
