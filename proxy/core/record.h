/*
 * A record is an answer with one view of it, laid out as it is sent. Its parts are what an entry
 * stores, so any change to them needs a new format version. Pure functions, safe on any thread.
 */
#pragma once

#include "cache/entry.h"
#include "normalize/view/view.h"
#include "proxy/core/cursor.h"
#include "proxy/loop/blob.h"

/* All that makes one view of an answer differ from another. */
struct shape {
    uint64_t max_tokens;
    enum model model;
    unsigned vocabularies; /* a bit for each that is loaded */
    bool markdown, with_blocks, stale;
};

enum record_part {
    PART_HEAD,     /* the numbers below, and the upstream's `_meta` */
    PART_CONTENT,  /* the result's other members, then "content":[{"type":"text","text":"..."} */
    PART_ENVELOPE, /* ],"structuredContent":{...}}} which ends the message */
    PART_ANSWER,   /* what the answer has that the envelope does not hold whole */
};

struct record {
    struct blob *owner; /* a reference; NULL while the spans point into the store */
    struct span parts[ENTRY_PARTS];

    uint64_t id; /* of the answer, the same in each view */
    uint64_t timestamp_ms, execution_time_ms;
    struct answer answer;
    struct span meta;    /* the upstream's `_meta`, or absent */
    struct span members; /* the result's members that we do not write ourselves, without braces */
    bool untouched;      /* normalize = off: `members` is all of the result but its `_meta` */
    bool has_blocks, no_cache;

    struct shape shape;
    struct span envelope; /* JSON, or Markdown */
    uint64_t tokens;
    bool truncated;
    uint64_t minimum; /* if not 0, there is no envelope: the budget has to be at least this */
};

struct rendering {
    struct span endpoint;
    struct shape shape;
    const struct counter *counter; /* for its vocabularies */
    const struct key *cursor_key;  /* NULL if the answer is not stored */
    bool keeps_answer;             /* so that further views can be made from the record */
    struct span place;             /* absent, or the run to render in place of the whole */
};

/* Makes a record with the source's answer in another view. The source needs no view of its own. */
void record_render(struct record *out, const struct record *source, const struct rendering *how);

/* Makes a failure of our own, which is never cut. */
void record_failure(struct record *out, int code, struct span message, struct rendering how);

/* Sets the fields from `parts`, of which all but the head may be absent. False if they disagree. */
bool record_read(struct record *record);

/* Whether the record's own view is the one wanted. */
bool record_has_shape(const struct record *record, struct shape shape);

size_t record_size(const struct record *record);
void record_free(struct record *record);

/* The shape with no budget and no options. */
struct shape shape_plain(const struct counter *counter);
