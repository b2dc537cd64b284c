#include "cache/intents.h"

#include <sodium.h>

#define INTENTS_KEY SPAN("intents")

struct row {
    uint64_t process;
    struct moment since;
    struct write_intent intent;
};

void intents_set(struct intents *own, const struct write_intent *items, size_t count)
{
    struct moment now = moment_now();
    pthread_mutex_lock(&own->mutex);
    if (own->process == 0)
        randombytes_buf(&own->process, sizeof own->process);
    own->rows.n = 0;
    for (size_t i = 0; i < count; i++)
        buf_add_bytes(&own->rows, &(struct row){own->process, now, items[i]}, sizeof(struct row));
    pthread_mutex_unlock(&own->mutex);
}

bool intents_exist(struct intents *own)
{
    pthread_mutex_lock(&own->mutex);
    bool any = own->rows.n > 0;
    pthread_mutex_unlock(&own->mutex);
    return any;
}

/* Takes the next row that has not run out, and is not of the process `skipped`. */
static bool take_row(struct span *rows, uint64_t skipped, struct row *row)
{
    while (rows->n >= sizeof *row) {
        memcpy(row, rows->p, sizeof *row);
        *rows = span_after(*rows, sizeof *row);
        if (row->process != skipped &&
            moment_age_ms(row->since, moment_now()) < row->intent.left_ms)
            return true;
    }
    return false;
}

static bool has_tag(struct span rows, uint64_t skipped, const struct key *tags, size_t count)
{
    for (struct row row; take_row(&rows, skipped, &row);)
        for (size_t i = 0; i < count; i++)
            if (memcmp(row.intent.tag, tags[i].bytes, TAG_ID_SIZE) == 0)
                return true;
    return false;
}

int intents_find(const struct intents *own, struct txn txn, const struct key *tags, size_t count,
                 bool *is_found)
{
    struct span stored;
    int rc = db_get_state(txn, INTENTS_KEY, &stored);
    *is_found = rc == 0 && (has_tag(buf_span(&own->rows), 0, tags, count) ||
                            has_tag(stored, own->process, tags, count));
    return rc;
}

int intents_write(struct intents *own, struct txn txn)
{
    struct span stored;
    int rc = db_get_state(txn, INTENTS_KEY, &stored);
    if (rc != 0)
        return rc;
    struct buf value = {0};
    pthread_mutex_lock(&own->mutex);
    uint64_t process = own->process;
    buf_add(&value, buf_span(&own->rows));
    pthread_mutex_unlock(&own->mutex);
    for (struct row row; take_row(&stored, process, &row);)
        buf_add(&value, BYTES_OF(row));
    return db_put_state(txn, INTENTS_KEY, &value);
}
