/*
 * An entry as bytes: a checksummed header, the endpoint's name, then the parts. No I/O. Frames are
 * written in format 2, which is the same on every machine, and read in formats 1 and 2.
 */
#pragma once

#include "base/buf.h"
#include "base/key.h"
#include "cache/entry.h"

enum frame_role {
    FRAME_CURRENT,    /* what its call's key leads to */
    FRAME_SUPERSEDED, /* was current, and is kept for cursors */
    FRAME_KEYLESS,    /* was only ever stored for cursors */
};

struct frame {
    struct key key; /* the call's; meaningless if keyless, or if superseded under format 1 */
    enum frame_role role;
    struct entry entry;
    struct span bytes; /* all of it; set by frame_read() */
};

uint64_t checksum_of(struct span bytes);

/* Sets the checksums of the parts. */
void frame_set_checksums(struct frame *frame);

size_t frame_size(const struct frame *frame);

/* Writes frame_size() bytes, with the parts' checksums as the frame has them. */
void frame_write(const struct frame *frame, char *out);

/* False unless the header is intact and the sizes add up. Borrows `bytes`; reads no part. */
bool frame_read(struct frame *frame, struct span bytes);

bool frame_part_is_intact(const struct entry *entry, size_t index);

/* Appends the entry as a frame for another machine, which leaves out the boot clock and `tags`.
 * `key` is as for store_put(). False for an entry of format 1, whose parts depend on the machine.
 */
bool frame_export(struct buf *out, const struct key *key, const struct entry *entry);

/* Reads a frame from another machine and verifies all of it. Clocks differ between machines, so the
 * caller says how old the answer is. The caller also checks `key` or `id`. Borrows `bytes`. */
bool frame_import(struct frame *frame, struct span bytes, uint64_t age_ms, struct moment now);

/* Whether the proxy keeps it for itself, like the list of tools. It then has no endpoint. */
static inline bool frame_is_internal(const struct frame *frame)
{
    return frame->entry.endpoint.n == 0;
}

/* Whether operators see it as an entry, in counts and listings. */
static inline bool frame_is_listed(const struct frame *frame)
{
    return frame->role == FRAME_CURRENT && !frame_is_internal(frame);
}

/* A keep_ms of UINT64_MAX holds even where the clocks cannot bound the age. */
static inline bool frame_is_kept(const struct frame *frame, struct moment now)
{
    return moment_age_ms(frame->entry.stored, now) <= frame->entry.keep_ms;
}
