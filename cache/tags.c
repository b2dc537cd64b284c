#include "cache/tags.h"

#include <sodium.h>

#include "cache/frame.h"

#define MARKS_KEY SPAN("marks")

/* The stored value is a head, then rows in order of name. */
struct head {
    uint64_t checksum; /* of all that follows */
    uint64_t epoch;    /* random for each file, so that no stamp carries over to the next */
};

struct row {
    struct key name;
    uint64_t token;
    struct key seen; /* zeros if nothing was ever observed */
};

struct move {
    struct key name;
    bool observed;
    struct key seen;
    uint64_t unwritten; /* the sum of the moves that are not known to be committed */
    uint64_t writing;   /* the part of that which is in a transaction now, */
    uint64_t expected;  /* and the token that shows that transaction to be committed */
    uint64_t written;   /* the token that was last committed, */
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

static struct span rows_of(const struct marks *marks)
{
    return marks->txn_id != 0 ? span_after(buf_span(&marks->value), sizeof(struct head))
                              : SPAN_NONE;
}

static struct row *find_row(struct span rows, const struct key *name)
{
    size_t size = sizeof(struct row);
    return rows.p == NULL ? NULL : bsearch(name, rows.p, rows.n / size, size, compare_names);
}

static struct head *head_of(const struct buf *value)
{
    return (struct head *)value->p;
}

static uint64_t first_token(uint64_t epoch, const struct key *name)
{
    uint64_t token;
    memcpy(&token, name->bytes, sizeof token);
    return token + epoch;
}

static struct move *find_move(const struct moves *moves, const struct key *name)
{
    for (size_t i = 0; i < moves->count; i++)
        if (compare_names(&moves->items[i].name, name) == 0)
            return &moves->items[i];
    return NULL;
}

uint64_t marks_token(const struct marks *marks, struct moves *moves, const struct key *name)
{
    /* Without the stored marks, a pruned move must still have changed the token. */
    uint64_t epoch = marks->txn_id != 0 ? head_of(&marks->value)->epoch : moves->forgotten;
    const struct row *row = find_row(rows_of(marks), name);
    uint64_t token = row != NULL ? row->token : first_token(epoch, name);
    const struct move *move = find_move(moves, name);
    if (move == NULL)
        return token;
    pthread_mutex_lock(&moves->mutex);
    if (marks->txn_id < move->written_txn)
        token = move->written;
    token += move->unwritten - (token == move->expected ? move->writing : 0);
    pthread_mutex_unlock(&moves->mutex);
    return token;
}

bool marks_last_saw(const struct marks *marks, struct moves *moves, const struct key *name,
                    const struct key *seen)
{
    const struct move *move = find_move(moves, name);
    if (move != NULL && move->observed)
        return compare_names(&move->seen, seen) == 0;
    const struct row *row = find_row(rows_of(marks), name);
    return row != NULL && compare_names(&row->seen, seen) == 0;
}

void moves_add(struct moves *moves, const struct key *name, const struct key *seen)
{
    uint64_t step = random_number();
    pthread_mutex_lock(&moves->mutex);
    struct move *move = find_move(moves, name);
    if (move == NULL) {
        moves->items = xrealloc(moves->items, (moves->count + 1) * sizeof *move);
        move = &moves->items[moves->count++];
        *move = (struct move){.name = *name};
    }
    move->unwritten += step;
    if (seen != NULL) {
        move->observed = true;
        move->seen = *seen;
    }
    pthread_mutex_unlock(&moves->mutex);
}

void moves_prune(struct moves *moves)
{
    pthread_mutex_lock(&moves->mutex);
    size_t kept = 0;
    for (size_t i = 0; i < moves->count; i++) {
        moves->items[i].written_txn = 0;
        if (moves->items[i].unwritten != 0)
            moves->items[kept++] = moves->items[i];
    }
    moves->forgotten += moves->count - kept;
    moves->count = kept;
    pthread_mutex_unlock(&moves->mutex);
}

static uint64_t value_checksum(struct span value)
{
    return checksum_of(span_after(value, offsetof(struct head, epoch)));
}

/* Frees `value`. */
static int put_marks(struct txn txn, struct buf *value)
{
    head_of(value)->checksum = value_checksum(buf_span(value));
    int rc = db_put(txn, TABLE_STATE, MARKS_KEY, buf_span(value));
    buf_free(value);
    return rc;
}

int marks_create(struct txn txn)
{
    struct head head = {.epoch = random_number()};
    struct buf value = {0};
    buf_add(&value, BYTES_OF(head));
    return put_marks(txn, &value);
}

int marks_read(struct txn txn, struct marks *marks)
{
    if (marks->txn_id == mdb_txn_id(txn.mdb))
        return 0;
    struct span value;
    marks->txn_id = 0;
    int rc = db_get(txn, TABLE_STATE, MARKS_KEY, &value);
    if (rc != 0 || value.n < sizeof(struct head))
        return MDB_CORRUPTED;
    /* Checked before it is copied, since its size may be garbage too. */
    uint64_t checksum = value_checksum(value);
    if (memcmp(&checksum, value.p, sizeof checksum) != 0)
        return FAULT_CHECKSUM;
    marks->value.n = 0;
    buf_add(&marks->value, value);
    marks->txn_id = mdb_txn_id(txn.mdb);
    return 0;
}

bool moves_are_unwritten(struct moves *moves)
{
    bool any = false;
    pthread_mutex_lock(&moves->mutex);
    for (size_t i = 0; i < moves->count; i++)
        any |= moves->items[i].unwritten != 0;
    pthread_mutex_unlock(&moves->mutex);
    return any;
}

static void apply(struct move *move, struct row *row)
{
    row->token += move->unwritten;
    if (move->observed)
        row->seen = move->seen;
    move->writing = move->unwritten;
    move->expected = row->token;
}

int moves_write(struct moves *moves, struct txn txn)
{
    struct marks marks = {0};
    int rc = marks_read(txn, &marks);
    if (rc != 0)
        return rc;
    size_t sorted = rows_of(&marks).n;
    pthread_mutex_lock(&moves->mutex);
    for (size_t i = 0; i < moves->count; i++) {
        struct move *move = &moves->items[i];
        if (move->unwritten == 0)
            continue;
        struct row added = {move->name, first_token(head_of(&marks.value)->epoch, &move->name)};
        struct row *row = find_row((struct span){rows_of(&marks).p, sorted}, &move->name);
        apply(move, row != NULL ? row : &added);
        if (row == NULL)
            buf_add(&marks.value, BYTES_OF(added));
    }
    pthread_mutex_unlock(&moves->mutex);

    size_t count = rows_of(&marks).n / sizeof(struct row);
    qsort(head_of(&marks.value) + 1, count, sizeof(struct row), compare_names);
    return put_marks(txn, &marks.value);
}

void moves_settle(struct moves *moves, size_t txn_id)
{
    pthread_mutex_lock(&moves->mutex);
    for (size_t i = 0; i < moves->count; i++) {
        struct move *move = &moves->items[i];
        if (txn_id != 0 && move->writing != 0) {
            move->unwritten -= move->writing;
            move->written = move->expected;
            move->written_txn = txn_id;
        }
        move->writing = 0;
    }
    pthread_mutex_unlock(&moves->mutex);
}
