/*
 * A record is an answer with one view of it, laid out as it is sent. Its parts are what an entry
 * stores, so any change to them needs a new format version. Pure functions, safe on any thread.
 */
#pragma once

#include "base/blob.h"
#include "cache/entry.h"
#include "normalize/view/view.h"
#include "proxy/core/cursor.h"

/* All that makes one view of an answer differ from another. */
struct view_options {
    uint64_t max_tokens;
    enum model model;
    unsigned vocabularies; /* a bit for each that is loaded */
    bool markdown, with_blocks, stale;
};

enum response_part {
    PART_HEAD,     /* the numbers below, and the upstream's `_meta` */
    PART_CONTENT,  /* the result's other members, then "content":[{"type":"text","text":"..."} */
    PART_ENVELOPE, /* ],"structuredContent":{...}}} which ends the message */
    PART_ANSWER,   /* what the answer has that the envelope does not hold whole */
};

struct cached_response {
    struct blob *owner; /* a reference; NULL while the spans point into the store */
    struct span parts[ENTRY_PARTS];

    uint64_t id; /* of the answer, the same in each view */
    uint64_t timestamp_ms, execution_time_ms;
    struct answer answer;
    struct span meta;    /* the upstream's `_meta`, or absent */
    struct span members; /* the result's members that we do not write ourselves, without braces */
    bool untouched;      /* normalize = off: `members` is all of the result but its `_meta` */
    bool has_blocks, no_cache;

    struct view_options view;
    struct span envelope; /* JSON, or Markdown */
    uint64_t tokens;
    bool truncated;
    uint64_t minimum; /* if not 0, there is no envelope: the budget has to be at least this */
};

struct view_request {
    struct span endpoint;
    struct view_options view;
    const struct counter *counter; /* for its vocabularies */
    const struct key *cursor_key;  /* NULL if the answer is not stored */
    bool keeps_answer;             /* so that further views can be made from the record */
    struct span position;          /* absent, or the run to render in place of the whole */
};

/* Makes a record with the source's answer in another view. The source needs no view of its own. */
void cached_response_render(struct cached_response *out, const struct cached_response *source,
                            const struct view_request *how);

/* Makes a failure of our own, which is never cut. */
void cached_response_failure(struct cached_response *out, int code, struct span message,
                             struct view_request how);

/* Sets the fields from `parts`, of which all but the head may be absent. False if they disagree. */
bool cached_response_read(struct cached_response *response);

/* Whether the record's own view is the one wanted. */
bool cached_response_has_view(const struct cached_response *response, struct view_options view);

size_t cached_response_size(const struct cached_response *response);
void cached_response_free(struct cached_response *response);

/* The shape with no budget and no options. */
struct view_options shape_plain(const struct counter *counter);
