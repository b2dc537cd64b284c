/*
 * A cached response is an answer together with one view of it, laid out as it is sent. Its parts
 * are what an entry stores, and response_head.h says how they may be extended. For a list or a
 * resource, the first part is the result as it came, and there are no others.
 *
 * Pure functions, safe on any thread.
 */
#pragma once

#include "base/blob.h"
#include "cache/entry.h"
#include "cache/original.h"
#include "normalize/view/view.h"
#include "proxy/core/entry/cursor.h"
#include "proxy/core/entry/selector.h"

/* All that makes one view of an answer differ from another. */
struct view_options {
    uint64_t max_tokens;
    enum model model;
    unsigned vocabularies; /* a bit for each that is loaded */
    enum view_format format;
    bool with_blocks, stale;
    const char *suspect; /* a constant that says why, or NULL; such a view is never stored */
    bool raw;            /* the original in place of an envelope; such a view is never stored */
};

enum response_part {
    PART_HEAD,     /* see response_head.h; then `left_out`, and the upstream's `_meta` */
    PART_CONTENT,  /* the result's other members, then "content":[{"type":"text","text":"..."} */
    PART_ENVELOPE, /* ],"structuredContent":{...}}} which ends the message */
    PART_ANSWER,   /* what the answer has that the envelope does not hold whole */
    PART_ORIGINAL, /* see original.h; absent in an entry of format 1 */
};

/* What ends a message after PART_CONTENT. The PART_ENVELOPE of a compact view may begin with it. */
#define CONTENT_CLOSING "]}}"

struct cached_response {
    struct blob *owner; /* a reference to what all the spans point into */
    struct span parts[ENTRY_PARTS];
    bool is_format_1; /* as in struct entry */

    uint64_t id; /* of the answer, the same in each view; each later page has another */
    uint64_t timestamp_ms, execution_time_ms;
    uint64_t ttl_ms; /* of a list or a resource, as the upstream gave it */
    struct answer answer;
    struct span meta;    /* the upstream's `_meta`, or absent */
    struct span members; /* the result's members that we do not write ourselves, without braces */
    bool untouched;      /* `members` is all of the result but its `_meta` */
    bool has_blocks, no_cache;
    bool no_store;          /* see struct normalized; only a new response has it */
    bool holds_resources;   /* the envelope has the text resources, which then do not follow it */
    bool is_packed;         /* its entry lacks PART_CONTENT, and has PART_ENVELOPE abbreviated */
    uint64_t original_size; /* before it was compressed */
    int original_status;
    uint64_t original_tokens; /* what the upstream's own answer costs a model; 0 if unknown */
    bool is_cut_untouched;    /* untouched_render() had to cut it; never stored */

    struct view_options view;
    struct span envelope; /* JSON, Markdown, or in a raw view the original */
    struct span
        left_out; /* the object of what a compact envelope leaves out of `meta`, or absent */
    uint64_t tokens;
    bool truncated;
    uint64_t minimum; /* if not 0, there is no envelope: the budget has to be at least this */
};

/* What to render. */
struct view_request {
    struct span endpoint;
    struct view_options view;
    const struct counter *counter;   /* for its vocabularies */
    const struct key *cursor_key;    /* NULL if the answer is not stored */
    bool includes_answer;            /* so that further views can be made from the response */
    struct span position;            /* absent, or the position from which a cursor reads on */
    struct selector selector;        /* only selector_render() applies it */
    struct span selected, hint;      /* as in struct render_options */
    size_t matched_lines;            /* likewise */
    bool cuts_untouched;             /* it is for untouched_render() */
    const struct original *original; /* to be kept in the response; or NULL */
};

/* Rendering: response_render.c */

/* Makes a response with the source's answer in another view. The source needs no view of its own.
 */
void cached_response_render(struct cached_response *out, const struct cached_response *source,
                            const struct view_request *how);

/* Makes a failure of our own, which is never cut. */
void cached_response_failure(struct cached_response *out, int code, struct span message,
                             struct view_request how);

/* The layout: cached_response.c */

/* A random id for a new entry. */
uint64_t entry_id_new(void);

/* Makes a response whose parts hold what the fields say. `original` is kept too, unless NULL. */
void cached_response_lay_out(struct cached_response *out, const struct cached_response *fields,
                             const struct original *original);

/* Sets the fields from `parts`, of which all but the head may be absent. False if they disagree. */
bool cached_response_read(struct cached_response *response);

/* Points the parts, whose sizes are set, into `owner`, which holds them one after another. Takes
 * over the reference. */
void cached_response_own(struct cached_response *response, struct blob *owner);

/* Sets the parts of the entry that stores a response from cached_response_render(). */
void cached_response_to_entry(const struct cached_response *response, struct entry *entry);

/* Gives a response whose parts are borrowed from an entry its own copy of them, unpacked. Only
 * the head has been read before; call cached_response_read() again afterwards. Without
 * `with_content`, a packed entry's PART_CONTENT is not restored. */
void cached_response_copy(struct cached_response *response, bool with_content);

/* Appends the original. The response must have all its parts. False if it has no original. */
bool cached_response_original(const struct cached_response *response, struct buf *out);

/* Whether one of the answer's blocks is sent after the envelope over MCP. */
bool cached_response_sends_block(const struct cached_response *response, struct span block);

/* Whether the response's own view is the one wanted. */
bool cached_response_has_view(const struct cached_response *response, struct view_options view);

size_t cached_response_size(const struct cached_response *response);
void cached_response_free(struct cached_response *response);

/* The view with no budget and no options. */
struct view_options view_options_plain(const struct counter *counter);
