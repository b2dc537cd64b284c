/* All that makes one view of an answer differ from another. */
#pragma once

#include "normalize/view/view.h"
#include "proxy/core/entry/notes.h"

/* What an MCP result has as its structuredContent. These numbers are stored in entries. */
enum structured_content {
    STRUCTURED_NONE,     /* none of ours */
    STRUCTURED_ENVELOPE, /* the envelope again, if its format is json and no blocks follow it */
    STRUCTURED_TYPED,    /* the tool's own, which clients check against its outputSchema */
    STRUCTURED_WRAPPED,  /* the same, for an older client that cannot be given that schema */
};

struct view_options {
    uint64_t max_tokens;
    enum model model;
    unsigned vocabularies; /* a bit for each that is loaded */
    enum view_format format;
    enum structured_content structured;
    bool with_blocks;   /* the envelope alone, with the blocks in its `meta`; else an MCP result */
    bool shows_apps;    /* the tool belongs to an app, and the client shows its widget */
    bool raw;           /* the original in place of an envelope */
    struct notes notes; /* a view with any is never stored */
};

struct view_bytes {
    uint64_t words[4];
};

/* The same bytes for options that give the same view, in every process. Equality, the key of a
 * shared view and the ETag all come from these. */
struct view_bytes view_options_bytes(const struct view_options *view);

/* The envelope alone, with no budget and no options. */
struct view_options view_options_plain(const struct counter *counter);
