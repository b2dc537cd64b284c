/* An entry as bytes: a checksummed header, the endpoint's name, then the parts. No I/O. */
#pragma once

#include "cache/entry.h"
#include "cache/key.h"

enum record_role {
    RECORD_CURRENT,    /* what its call's key leads to */
    RECORD_SUPERSEDED, /* was current, and is kept for cursors */
    RECORD_KEYLESS,    /* was only ever stored for cursors */
};

struct record {
    struct key place; /* what it is stored under: the call's key if current, else a hash of id */
    enum record_role role;
    struct entry entry;
};

uint64_t checksum_of(struct span bytes);

/* Sets the checksums of the parts. */
void record_seal(struct record *record);

size_t record_size(const struct record *record);

/* Writes record_size() bytes, with the parts' checksums as the record has them. */
void record_write(const struct record *record, char *out);

/* False unless the header is whole and the sizes add up. Borrows `bytes`; reads no part. */
bool record_read(struct record *record, struct span bytes);

bool record_part_is_whole(const struct entry *entry, size_t index);

/* Whether it is the proxy's own, such as the list of tools, and no endpoint's answer. */
static inline bool record_is_own(const struct record *record)
{
    return record->entry.endpoint.n == 0;
}

/* Whether operators see it as an entry, in counts and listings. */
static inline bool record_is_listed(const struct record *record)
{
    return record->role == RECORD_CURRENT && !record_is_own(record);
}

/* A keep_ms of UINT64_MAX holds even where the clocks cannot bound the age. */
static inline bool record_is_kept(const struct record *record, struct moment now)
{
    return moment_age_ms(record->entry.stored, now) <= record->entry.keep_ms;
}
