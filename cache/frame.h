/* An entry as bytes: a checksummed header, the endpoint's name, then the parts. No I/O. */
#pragma once

#include "base/key.h"
#include "cache/entry.h"

enum frame_role {
    FRAME_CURRENT,    /* what its call's key leads to */
    FRAME_SUPERSEDED, /* was current, and is kept for cursors */
    FRAME_KEYLESS,    /* was only ever stored for cursors */
};

struct frame {
    struct key place; /* what it is stored under: the call's key if current, else a hash of id */
    enum frame_role role;
    struct entry entry;
};

uint64_t checksum_of(struct span bytes);

/* Sets the checksums of the parts. */
void frame_seal(struct frame *frame);

size_t frame_size(const struct frame *frame);

/* Writes frame_size() bytes, with the parts' checksums as the frame has them. */
void frame_write(const struct frame *frame, char *out);

/* False unless the header is whole and the sizes add up. Borrows `bytes`; reads no part. */
bool frame_read(struct frame *frame, struct span bytes);

bool frame_part_is_whole(const struct entry *entry, size_t index);

/* Whether it is the proxy's own, such as the list of tools, and no endpoint's answer. */
static inline bool frame_is_own(const struct frame *frame)
{
    return frame->entry.endpoint.n == 0;
}

/* Whether operators see it as an entry, in counts and listings. */
static inline bool frame_is_listed(const struct frame *frame)
{
    return frame->role == FRAME_CURRENT && !frame_is_own(frame);
}

/* A keep_ms of UINT64_MAX holds even where the clocks cannot bound the age. */
static inline bool frame_is_kept(const struct frame *frame, struct moment now)
{
    return moment_age_ms(frame->entry.stored, now) <= frame->entry.keep_ms;
}
