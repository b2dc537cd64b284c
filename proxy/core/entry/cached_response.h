/*
 * A cached response is an answer together with one view of it, the body, laid out as it is sent.
 * An entry stores that body, and the rest compressed against it, so it holds the answer once. For a
 * list or a resource, the first part is the result as it came, and there are no others.
 *
 * Pure functions, safe on any thread.
 */
#pragma once

#include "base/blob.h"
#include "cache/entry.h"
#include "normalize/normalize.h"
#include "normalize/view/seek.h"
#include "proxy/core/entry/cursor.h"
#include "proxy/core/entry/response_head.h"
#include "proxy/core/entry/view_options.h"

/* The parts in memory. */
enum response_part {
    PART_HEAD,     /* see response_head.h; once it has been stored, only what follows the numbers */
    PART_BODY,     /* the envelope; or an MCP result less `_meta`, and the message's last brace */
    PART_ANSWER,   /* what other views are made from */
    PART_ORIGINAL, /* compressed */
    PART_STORED_ANSWER, /* only a new response has these two, and only if they are compressed */
    PART_STORED_BODY,
    RESPONSE_PARTS,
};

/* How much of an entry is read. Each takes in those before it. */
enum entry_depth {
    READ_ENVELOPE, /* only that, out of the body */
    READ_BODY,
    READ_ANSWER,
    READ_ORIGINAL,
};

/* The upstream's answer exactly as it came. */
struct original {
    struct span bytes; /* an MCP result, a JSON-RPC error object, or a REST bridge's body */
    int status;        /* the HTTP status of a body; else 0 */
};

struct cached_response {
    struct blob *owner; /* a reference to what all the spans point into */
    struct span parts[RESPONSE_PARTS];
    struct response_layout layout;

    uint64_t id; /* of the answer, the same in each view; each later page has another */
    uint64_t timestamp_ms, execution_time_ms;
    uint64_t ttl_ms; /* of a list or a resource, as the upstream gave it */
    struct answer answer;
    struct span meta;       /* the upstream's `_meta`, or absent */
    struct span members;    /* an object of the result's members that we do not write; or absent */
    bool passthrough;       /* MCP clients get the upstream's result, and `members` is all of it */
    enum text_keeping keep; /* the rule by which it was normalized */
    bool no_cache;
    bool no_store;    /* see struct normalized; only a new response has it */
    bool is_upgraded; /* an older version stored it, and it has no body: see upgrade.c */
    bool is_answer_compressed;
    int original_status;
    uint64_t original_tokens; /* what the upstream's own answer costs a model; 0 if unknown */

    /* Of the body. For a passthrough result, `max_tokens` is the least budget that is known to hold
     * it, or 0. */
    struct view_options view;
    struct span envelope; /* JSON, Markdown, or a raw view's original; absent if only quoted */
    struct span left_out; /* the object of what a compact envelope leaves out of `meta` */
    uint64_t tokens;
    bool truncated;
    uint64_t minimum; /* if not 0, there is no body: the budget has to be at least this */
};

/* What a call takes from an answer: see selector.h. */
enum selector_kind {
    SELECT_NOTHING,
    SELECT_SEEK,     /* no query: a cursor is to read on from another index or line */
    SELECT_QUERY,    /* a caller's */
    SELECT_GREP,     /* a caller's */
    SELECT_ENDPOINT, /* the endpoint's `query`: if it fails, the caller gets the whole answer */
    SELECT_WATCHED,  /* a watch's `query`: to find nothing is a failure */
};

struct selector {
    enum selector_kind kind;
    struct span text; /* the query or the pattern */
    size_t context;   /* lines, for SELECT_GREP */
    struct seek seek; /* for SELECT_SEEK */
};

/* Whether it runs a query or a search. */
static inline bool selector_makes_result(const struct selector *selector)
{
    return selector->kind > SELECT_SEEK;
}

/* What to render. */
struct view_request {
    struct span endpoint;
    struct view_options view;
    const struct counter *counter;       /* for its vocabularies */
    const struct key *cursor_key;        /* NULL if the answer is not stored */
    bool includes_answer;                /* so that further views can be made from the response */
    struct span position;                /* absent, or the position from which a cursor reads on */
    struct selector selector;            /* only selector_render() applies it */
    struct span selected, hint;          /* as in struct render_options */
    size_t matched_lines;                /* likewise */
    const struct normalize_rules *rules; /* if not NULL, the answer must be what these give */
    bool is_passthrough;                 /* it is for passthrough_render() */
    struct span structured;          /* the tool's own structuredContent, to go with an envelope */
    const struct original *original; /* to be kept in the response; or NULL */
};

/* Rendering: response_render.c */

/* Makes a response with the source's answer in another view. The source needs no body. */
void cached_response_render(struct cached_response *out, const struct cached_response *source,
                            const struct view_request *how);

/* Makes a response whose body is the source's `members`, as they are. */
void cached_response_pass(struct cached_response *out, const struct cached_response *source,
                          const struct view_request *how);

/* Makes a failure of our own, which is never cut. */
void cached_response_failure(struct cached_response *out, int code, struct span message,
                             struct view_request how);

/* The json envelope of the source, whose cursors read on in the format that `how` has. */
void cached_response_cut_json(struct view *out, const struct cached_response *source,
                              const struct view_request *how);

/* Writes the original as an MCP tool result, and returns its `_meta`. That and `resultType` are
 * left out, since each reply has its own. So are the members that an envelope replaces, unless
 * `with_content`. */
struct span original_write_result(struct buf *out, struct original original, bool with_content);

/*
 * Entries of older versions: upgrade.c
 *
 * Those are store format 1, and format 2 as version 0.1 wrote it. Such an entry is converted each
 * time that it is read, and is never written back, so an older proxy may still share the store. It
 * gives a response with the same id and answer, so that its cursors hold, but with no body: every
 * view of it is rendered. cached_response_read_head() and cached_response_load() call these.
 */
bool upgrade_read_head(struct cached_response *response, const struct entry *entry);
bool upgrade_load(struct cached_response *response, const struct entry *entry);

/* The layout: cached_response.c */

/* A random id for a new entry. */
uint64_t entry_id_new(void);

/* Gives a response whose fields are borrowed its own parts. Takes over `body`, which its `layout`
 * describes. With an original it is meant to be stored by key, and is made as small as it can be.
 */
void cached_response_lay_out(struct cached_response *response, struct buf *body,
                             const struct original *original);

/* Sets the parts of the entry that stores a new response. */
void cached_response_to_entry(const struct cached_response *response, struct entry *entry);

/* Sets what the first part of a tool's entry tells, and no span. False if it cannot be read. */
bool cached_response_read_head(struct cached_response *response, const struct entry *entry);

/* For a response whose head has been read: how many of the entry's parts are needed for this depth,
 * and the bytes that it will take. */
size_t cached_response_parts_needed(const struct cached_response *head, enum entry_depth depth);
size_t cached_response_size_needed(const struct cached_response *head, const struct entry *entry,
                                   enum entry_depth depth);

/* Gives such a response its own copy of those parts, which have been checked. The copy is in a file
 * in `dir`, unless that is NULL. False, and no owner, if they disagree with the head. */
bool cached_response_load(struct cached_response *response, const struct entry *entry,
                          enum entry_depth depth, const char *dir);

/* Points the response into a copy of its owner's bytes, and takes over that reference. */
void cached_response_move(struct cached_response *response, struct blob *copy);

/* Appends the original, of a response that was read to that depth. False if it has none. */
bool cached_response_original(const struct cached_response *response, struct buf *out);

/* Whether its body is the upstream's own result. */
static inline bool cached_response_is_passed(const struct cached_response *response)
{
    return response->passthrough && !response->view.with_blocks && !response->is_upgraded;
}

/* Whether its body has the envelope that is wanted. The head is enough. */
bool cached_response_has_view(const struct cached_response *response,
                              const struct view_options *wanted);

static inline size_t cached_response_size(const struct cached_response *response)
{
    return blob_span(response->owner).n;
}

void cached_response_free(struct cached_response *response);
