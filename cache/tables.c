#include "cache/tables.h"

#include <endian.h>

#include "cache/clock.h"

#define COUNT_KEY SPAN("count")

/* Big-endian, so that LMDB's order of bytes is the order of numbers. `id` alone keys `ids`. */
struct index_key {
    uint64_t expiry_ms, id;
};

static uint64_t expiry_ms_of(const struct frame *frame)
{
    /* A keyless frame is never served by key; it expires when its cursors do. */
    const struct entry *entry = &frame->entry;
    return add_ms(entry->stored.wall_ms,
                  frame->role == FRAME_KEYLESS ? entry->keep_ms : entry->serve_ms);
}

static struct index_key index_key_of(const struct frame *frame)
{
    return (struct index_key){htobe64(expiry_ms_of(frame)), htobe64(frame->entry.id)};
}

static struct key storage_key_of(const struct frame *frame)
{
    uint64_t id = htobe64(frame->entry.id);
    return frame->role == FRAME_CURRENT ? frame->key : KEY_OF(SPAN("place of an id"), BYTES_OF(id));
}

static int read_at(struct span storage_key, struct span value, struct frame *frame)
{
    if (!frame_read(frame, value))
        return FAULT_CHECKSUM;
    struct key expected = storage_key_of(frame);
    return span_equal(storage_key, key_span(&expected)) ? 0 : MDB_CORRUPTED;
}

int tables_get(struct txn txn, const struct key *storage_key, struct frame *frame)
{
    struct span value;
    int rc = db_get(txn, TABLE_ENTRIES, key_span(storage_key), &value);
    return rc != 0 ? rc : read_at(key_span(storage_key), value, frame);
}

int tables_resolve(struct txn txn, enum db_table table, struct span key, struct span value,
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
    struct span storage_key;
    int rc = db_get(txn, TABLE_IDS, BYTES_OF(key), &storage_key);
    return rc != 0 ? rc : tables_resolve(txn, TABLE_IDS, BYTES_OF(key), storage_key, frame);
}

static int seek(struct txn txn, enum db_table table, struct span key, struct frame *frame)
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

int tables_first_expiry(struct txn txn, struct frame *frame, uint64_t *expiry_ms)
{
    int rc = seek(txn, TABLE_EXPIRY, SPAN_NONE, frame);
    if (rc == 0)
        *expiry_ms = expiry_ms_of(frame);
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
    struct key storage_key = storage_key_of(frame);
    int rc = db_delete(txn, TABLE_ENTRIES, key_span(&storage_key));
    if (rc == 0)
        rc = db_delete(txn, TABLE_IDS, BYTES_OF(index.id));
    if (rc == 0)
        rc = db_delete(txn, TABLE_EXPIRY, BYTES_OF(index));
    if (rc == 0)
        rc = recount(txn, frame, -1);
    return rc == MDB_NOTFOUND ? MDB_CORRUPTED : rc;
}

static int insert(struct txn txn, struct frame frame)
{
    struct index_key index = index_key_of(&frame);
    struct key key = storage_key_of(&frame);
    struct span storage_key = key_span(&key);
    char *room;
    int rc = db_reserve(txn, TABLE_ENTRIES, storage_key, frame_size(&frame), &room);
    if (rc != 0)
        return rc;
    frame_write(&frame, room);
    rc = db_put(txn, TABLE_IDS, BYTES_OF(index.id), storage_key);
    if (rc == 0)
        rc = db_put(txn, TABLE_EXPIRY, BYTES_OF(index), storage_key);
    return rc != 0 ? rc : recount(txn, &frame, +1);
}

/* Moving the former answer costs a write one copy, and saves every hit a second lookup. */
static int supersede(struct txn txn, const struct key *storage_key)
{
    struct frame former;
    int rc = tables_get(txn, storage_key, &former);
    if (rc != 0)
        return rc == MDB_NOTFOUND ? 0 : rc;
    rc = tables_remove(txn, &former);
    if (rc != 0 || frame_is_internal(&former))
        return rc;
    /* Its spans stay valid: they point into committed pages, which LMDB copies before a change. */
    former.role = FRAME_SUPERSEDED;
    return insert(txn, former);
}

int tables_add(struct txn txn, const struct frame *frame)
{
    struct frame same_id;
    int rc = frame->role == FRAME_CURRENT ? supersede(txn, &frame->key) : 0;
    if (rc == 0 && (rc = tables_get_id(txn, frame->entry.id, &same_id)) == 0)
        rc = tables_remove(txn, &same_id);
    return rc != 0 && rc != MDB_NOTFOUND ? rc : insert(txn, *frame);
}
