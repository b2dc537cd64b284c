#include "cache/tables.h"

#include <endian.h>

#include "cache/clock.h"

#define COUNT_KEY SPAN("count")

/* Big-endian, so that LMDB's order of bytes is the order of numbers. `id` alone keys `ids`. */
struct index_key {
    uint64_t due_ms, id;
};

static uint64_t due_ms_of(const struct frame *frame)
{
    /* A keyless frame is never served by key; its whole service is to its cursors. */
    const struct entry *entry = &frame->entry;
    return add_ms(entry->stored.wall_ms,
                  frame->role == FRAME_KEYLESS ? entry->keep_ms : entry->serve_ms);
}

static struct index_key index_key_of(const struct frame *frame)
{
    return (struct index_key){htobe64(due_ms_of(frame)), htobe64(frame->entry.id)};
}

static int read_at(struct span place, struct span value, struct frame *frame)
{
    if (!frame_read(frame, value))
        return FAULT_CHECKSUM;
    return span_equal(place, key_span(&frame->place)) ? 0 : MDB_CORRUPTED;
}

int tables_get(struct txn txn, const struct key *place, struct frame *frame)
{
    struct span value;
    int rc = db_get(txn, TABLE_ENTRIES, key_span(place), &value);
    return rc != 0 ? rc : read_at(key_span(place), value, frame);
}

int tables_resolve(struct txn txn, enum table table, struct span key, struct span value,
                   struct frame *frame)
{
    if (table == TABLE_ENTRIES)
        return read_at(key, value, frame);
    if (value.n != sizeof(struct key))
        return MDB_CORRUPTED;
    int rc = tables_get(txn, (const struct key *)value.p, frame);
    if (rc != 0)
        return rc == MDB_NOTFOUND ? MDB_CORRUPTED : rc;
    struct index_key index = index_key_of(frame);
    struct span expected = table == TABLE_IDS ? BYTES_OF(index.id) : BYTES_OF(index);
    return span_equal(key, expected) ? 0 : MDB_CORRUPTED;
}

int tables_get_id(struct txn txn, uint64_t id, struct frame *frame)
{
    uint64_t key = htobe64(id);
    struct span place;
    int rc = db_get(txn, TABLE_IDS, BYTES_OF(key), &place);
    return rc != 0 ? rc : tables_resolve(txn, TABLE_IDS, BYTES_OF(key), place, frame);
}

static int seek(struct txn txn, enum table table, struct span key, struct frame *frame)
{
    struct span value;
    int rc = db_seek(txn, table, &key, &value);
    return rc != 0 ? rc : tables_resolve(txn, table, key, value, frame);
}

int tables_next(struct txn txn, uint64_t id, struct frame *frame)
{
    if (id == UINT64_MAX)
        return MDB_NOTFOUND;
    uint64_t key = htobe64(id + 1);
    int rc = seek(txn, TABLE_IDS, BYTES_OF(key), frame);
    return rc == 0 && frame->entry.id <= id ? MDB_CORRUPTED : rc;
}

int tables_first_due(struct txn txn, struct frame *frame, uint64_t *due_ms)
{
    int rc = seek(txn, TABLE_DUE, SPAN_NONE, frame);
    if (rc == 0)
        *due_ms = due_ms_of(frame);
    return rc;
}

int tables_count(struct txn txn, uint64_t *count)
{
    struct span value;
    *count = 0;
    int rc = db_get(txn, TABLE_STATE, COUNT_KEY, &value);
    if (rc != 0)
        return rc == MDB_NOTFOUND ? 0 : rc;
    if (value.n != sizeof *count)
        return MDB_CORRUPTED;
    memcpy(count, value.p, value.n);
    return 0;
}

static int recount(struct txn txn, const struct frame *frame, int change)
{
    if (!frame_is_listed(frame))
        return 0;
    uint64_t count;
    int rc = tables_count(txn, &count);
    count += (uint64_t)change;
    return rc != 0 ? rc : db_put(txn, TABLE_STATE, COUNT_KEY, BYTES_OF(count));
}

int tables_remove(struct txn txn, const struct frame *frame)
{
    struct index_key index = index_key_of(frame);
    int rc = db_delete(txn, TABLE_ENTRIES, key_span(&frame->place));
    if (rc == 0)
        rc = db_delete(txn, TABLE_IDS, BYTES_OF(index.id));
    if (rc == 0)
        rc = db_delete(txn, TABLE_DUE, BYTES_OF(index));
    if (rc == 0)
        rc = recount(txn, frame, -1);
    return rc == MDB_NOTFOUND ? MDB_CORRUPTED : rc;
}

static int insert(struct txn txn, struct frame frame)
{
    struct index_key index = index_key_of(&frame);
    if (frame.role != FRAME_CURRENT)
        frame.place = KEY_OF(SPAN("place of an id"), BYTES_OF(index.id));
    struct span place = key_span(&frame.place);
    char *room;
    int rc = db_reserve(txn, TABLE_ENTRIES, place, frame_size(&frame), &room);
    if (rc != 0)
        return rc;
    frame_write(&frame, room);
    rc = db_put(txn, TABLE_IDS, BYTES_OF(index.id), place);
    if (rc == 0)
        rc = db_put(txn, TABLE_DUE, BYTES_OF(index), place);
    return rc != 0 ? rc : recount(txn, &frame, +1);
}

/* Moving the former answer costs a write one copy, and saves every hit a second lookup. */
static int vacate(struct txn txn, const struct key *place)
{
    struct frame former;
    int rc = tables_get(txn, place, &former);
    if (rc != 0)
        return rc == MDB_NOTFOUND ? 0 : rc;
    rc = tables_remove(txn, &former);
    if (rc != 0 || frame_is_own(&former))
        return rc;
    /* Its spans still hold: they point into committed pages, which LMDB copies before a change. */
    former.role = FRAME_SUPERSEDED;
    return insert(txn, former);
}

static int release_id(struct txn txn, uint64_t id)
{
    struct frame holder;
    int rc = tables_get_id(txn, id, &holder);
    if (rc != 0)
        return rc == MDB_NOTFOUND ? 0 : rc;
    return tables_remove(txn, &holder);
}

int tables_add(struct txn txn, const struct frame *frame)
{
    int rc = frame->role == FRAME_CURRENT ? vacate(txn, &frame->place) : 0;
    if (rc == 0)
        rc = release_id(txn, frame->entry.id);
    return rc != 0 ? rc : insert(txn, *frame);
}
