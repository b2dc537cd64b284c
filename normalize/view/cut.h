/* Cuts an answer, or the rest of one of its values, to a size in bytes. Private to this folder. */
#pragma once

#include "normalize/view/envelope.h"
#include "normalize/view/reader.h"

struct plan {
    size_t room;
    size_t members_room; /* `data` keeps every member if, cut to nothing, they fit in this */
    bool frugal;         /* cut all but tiny values */
};

/* Set `whole`, and `run` for a run; the rest starts as zeros and serves one plan after another. */
struct cutter {
    const struct envelope *whole;
    const struct place *run;

    struct reader readers[PART_COUNT];
    struct buf shown[PART_COUNT], omitted, omitted_meta, path;
};

/* Sets `out`, which borrows from the cutter until the next call. False if the run is no JSON. */
bool cutter_cut(struct cutter *cutter, const struct plan *plan,
                const struct render_options *options, struct envelope *out);
void cutter_free(struct cutter *cutter);

/* Writes an entry of meta.omitted. `path` is the inside of a JSON string. */
void cut_add_entry(struct buf *out, const struct render_options *options, struct span path,
                   size_t shown, const struct place *rest);

/* Adds the name, a JSON string, to such a path. */
void cut_add_name(struct buf *path, struct span name);
