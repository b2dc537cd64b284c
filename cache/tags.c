#include "cache/tags.h"

#include <sodium.h>

#include "cache/frame.h"

#define TAGS_KEY SPAN("marks")

/* The stored value is an epoch, then rows in order of name. The epoch is random for each file, so
 * that no generation carries over to the next. */
struct row {
    struct key name;
    uint64_t generation;
    struct key seen; /* zeros if nothing was ever observed */
};

struct invalidation {
    struct key name;
    bool observed;
    struct key seen;
    uint64_t unwritten; /* the sum of the increments that are not known to be committed */
    uint64_t writing;   /* the part of that which is in a transaction now, */
    uint64_t expected;  /* and the generation that shows that transaction to be committed */
    uint64_t written;   /* the generation that was last committed, */
    size_t written_txn; /* and by which transaction, for a read that began before it */
};

static uint64_t random_number(void)
{
    uint64_t number;
    randombytes_buf(&number, sizeof number);
    return number;
}

static int compare_names(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct key));
}

static struct span rows_of(const struct tags *tags)
{
    return tags->txn_id != 0 ? span_after(buf_span(&tags->value), sizeof(uint64_t)) : SPAN_NONE;
}

static struct row *find_row(struct span rows, const struct key *name)
{
    size_t size = sizeof(struct row);
    return rows.p == NULL ? NULL : bsearch(name, rows.p, rows.n / size, size, compare_names);
}

static uint64_t stored_epoch(const struct tags *tags)
{
    return *(const uint64_t *)tags->value.p;
}

static uint64_t first_generation(uint64_t epoch, const struct key *name)
{
    uint64_t generation;
    memcpy(&generation, name->bytes, sizeof generation);
    return generation + epoch;
}

static struct invalidation *find_invalidation(const struct invalidations *pending,
                                              const struct key *name)
{
    for (size_t i = 0; i < pending->count; i++)
        if (compare_names(&pending->items[i].name, name) == 0)
            return &pending->items[i];
    return NULL;
}

/* Without a store, a generation must not revert when an invalidation is pruned. */
static uint64_t epoch_of(const struct tags *tags, const struct invalidations *pending)
{
    return tags->txn_id != 0 ? stored_epoch(tags) : pending->pruned;
}

uint64_t tags_generation(const struct tags *tags, struct invalidations *pending,
                         const struct key *name)
{
    const struct row *row = find_row(rows_of(tags), name);
    uint64_t generation =
        row != NULL ? row->generation : first_generation(epoch_of(tags, pending), name);
    const struct invalidation *item = find_invalidation(pending, name);
    if (item == NULL)
        return generation;
    pthread_mutex_lock(&pending->mutex);
    if (tags->txn_id < item->written_txn)
        generation = item->written;
    generation += item->unwritten - (generation == item->expected ? item->writing : 0);
    pthread_mutex_unlock(&pending->mutex);
    return generation;
}

uint64_t tags_generation_gain(const struct tags *tags, struct invalidations *pending,
                              const struct key *name)
{
    return tags_generation(tags, pending, name) - first_generation(epoch_of(tags, pending), name);
}

bool tags_have(const struct tags *tags, const struct key *name)
{
    return find_row(rows_of(tags), name) != NULL;
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, TAG_ID_SIZE);
}

bool tags_invalidate(const struct tags *tags, const struct entry *entry)
{
    struct span rows = rows_of(tags);
    if (rows.p == NULL || entry->tags.n == 0)
        return false;
    uint64_t sum = 0, noted;
    memcpy(&noted, entry->tags.p, sizeof noted);
    for (struct span rest = span_after(entry->tags, sizeof noted); rest.n > 0;
         rest = span_after(rest, TAG_ID_SIZE)) {
        struct key name = {0};
        memcpy(name.bytes, rest.p, TAG_ID_SIZE);
        const struct row *row =
            bsearch(&name, rows.p, rows.n / sizeof *row, sizeof *row, compare_ids);
        sum += row != NULL ? row->generation : first_generation(stored_epoch(tags), &name);
    }
    return sum != noted;
}

bool tags_last_saw(const struct tags *tags, struct invalidations *pending, const struct key *name,
                   const struct key *seen)
{
    const struct invalidation *item = find_invalidation(pending, name);
    if (item != NULL && item->observed)
        return compare_names(&item->seen, seen) == 0;
    const struct row *row = find_row(rows_of(tags), name);
    return row != NULL && compare_names(&row->seen, seen) == 0;
}

void invalidations_add(struct invalidations *pending, const struct key *name,
                       const struct key *seen)
{
    uint64_t step = random_number();
    pthread_mutex_lock(&pending->mutex);
    struct invalidation *item = find_invalidation(pending, name);
    if (item == NULL) {
        pending->items = xrealloc(pending->items, (pending->count + 1) * sizeof *item);
        item = &pending->items[pending->count++];
        *item = (struct invalidation){.name = *name};
    }
    item->unwritten += step;
    if (seen != NULL) {
        item->observed = true;
        item->seen = *seen;
    }
    pthread_mutex_unlock(&pending->mutex);
}

void invalidations_prune(struct invalidations *pending)
{
    pthread_mutex_lock(&pending->mutex);
    size_t kept = 0;
    for (size_t i = 0; i < pending->count; i++) {
        pending->items[i].written_txn = 0;
        if (pending->items[i].unwritten != 0)
            pending->items[kept++] = pending->items[i];
    }
    pending->pruned += pending->count - kept;
    pending->count = kept;
    pthread_mutex_unlock(&pending->mutex);
}

int tags_create(struct txn txn)
{
    uint64_t epoch = random_number();
    struct buf value = {0};
    buf_add(&value, BYTES_OF(epoch));
    return db_put_state(txn, TAGS_KEY, &value);
}

int tags_read(struct txn txn, struct tags *tags)
{
    if (tags->txn_id != 0 && tags->txn_id == mdb_txn_id(txn.mdb))
        return 0;
    struct span value;
    tags->txn_id = 0;
    int rc = db_get_state(txn, TAGS_KEY, &value);
    if (rc != 0 || value.n < sizeof(uint64_t))
        return rc == FAULT_CHECKSUM ? rc : MDB_CORRUPTED;
    tags->value.n = 0;
    buf_add(&tags->value, value);
    tags->txn_id = mdb_txn_id(txn.mdb);
    return 0;
}

bool invalidations_are_pending(struct invalidations *pending)
{
    bool any = false;
    pthread_mutex_lock(&pending->mutex);
    for (size_t i = 0; i < pending->count; i++)
        any |= pending->items[i].unwritten != 0;
    pthread_mutex_unlock(&pending->mutex);
    return any;
}

static void apply(struct invalidation *item, struct row *row)
{
    row->generation += item->unwritten;
    if (item->observed)
        row->seen = item->seen;
    item->writing = item->unwritten;
    item->expected = row->generation;
}

int invalidations_write(struct invalidations *pending, struct txn txn)
{
    struct tags tags = {0};
    int rc = tags_read(txn, &tags);
    if (rc != 0)
        return rc;
    size_t sorted = rows_of(&tags).n;
    pthread_mutex_lock(&pending->mutex);
    for (size_t i = 0; i < pending->count; i++) {
        struct invalidation *item = &pending->items[i];
        if (item->unwritten == 0)
            continue;
        struct row added = {item->name, first_generation(stored_epoch(&tags), &item->name)};
        struct row *row = find_row((struct span){rows_of(&tags).p, sorted}, &item->name);
        apply(item, row != NULL ? row : &added);
        if (row == NULL)
            buf_add(&tags.value, BYTES_OF(added));
    }
    pthread_mutex_unlock(&pending->mutex);

    size_t count = rows_of(&tags).n / sizeof(struct row);
    qsort(tags.value.p + sizeof(uint64_t), count, sizeof(struct row), compare_names);
    return db_put_state(txn, TAGS_KEY, &tags.value);
}

void invalidations_settle(struct invalidations *pending, size_t txn_id)
{
    pthread_mutex_lock(&pending->mutex);
    for (size_t i = 0; i < pending->count; i++) {
        struct invalidation *item = &pending->items[i];
        if (txn_id != 0 && item->writing != 0) {
            item->unwritten -= item->writing;
            item->written = item->expected;
            item->written_txn = txn_id;
        }
        item->writing = 0;
    }
    pthread_mutex_unlock(&pending->mutex);
}
