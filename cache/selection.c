#include "cache/selection.h"

#include <fnmatch.h>
#include <sodium.h>

#include "cache/codec.h"

#define LOG_KEY SPAN("purges")

enum { LOG_RECORDS_MAX = 32 };

/* The stored value is the next number, then the latest purges, newest first. */
struct purge_log {
    uint64_t next;
    struct span records;
};

static bool key_matches(const char *digits, const struct frame *frame)
{
    char hex[2 * sizeof frame->key + 1];
    sodium_bin2hex(hex, sizeof hex, frame->key.bytes, sizeof frame->key);
    return frame->role != FRAME_KEYLESS && span_starts_nocase(span_of(hex), digits);
}

static bool glob_matches(const char *glob, struct span endpoint)
{
    /* On the stack, because a fault in the map would leak an allocation. */
    char name[1024];
    size_t size = endpoint.n < sizeof name ? endpoint.n : sizeof name - 1;
    *encode_bytes(name, (struct span){endpoint.p, size}) = '\0';
    return fnmatch(glob, name, 0) == 0;
}

bool selection_matches(const struct selection *selection, const struct frame *frame)
{
    if (selection->key != NULL && !key_matches(selection->key, frame))
        return false;
    return selection->glob == NULL ||
           (!frame_is_internal(frame) && glob_matches(selection->glob, frame->entry.endpoint));
}

static int read_log(struct txn txn, struct purge_log *log)
{
    struct decoder in = {0};
    int rc = db_get_state(txn, LOG_KEY, &in.rest);
    log->next = in.rest.n > 0 ? decode_u64(&in) : 1;
    log->records = in.rest;
    return rc;
}

void selection_write(struct buf *out, const struct selection *selection)
{
    buf_printf(out, "%.*s%c%.*s%c", SPAN_ARG(span_of(selection->glob)), '\0',
               SPAN_ARG(span_of(selection->key)), '\0');
}

struct selection selection_take(struct span *bytes)
{
    struct span glob = span_cut(bytes, '\0'), key = span_cut(bytes, '\0');
    return (struct selection){glob.n > 0 ? glob.p : NULL, key.n > 0 ? key.p : NULL};
}

int purge_log_add(struct txn txn, const struct selection *selection)
{
    struct purge_log log;
    if (selection->glob != NULL && selection->glob[0] == '\0')
        return 0; /* it selects nothing, but would be read back as selecting everything */
    int rc = read_log(txn, &log);
    if (rc != 0)
        return rc;
    struct span dropped = log.records;
    for (size_t i = 1; i < LOG_RECORDS_MAX; i++)
        selection_take(&dropped);

    struct buf value = {0};
    uint64_t next = htole64(log.next + 1);
    buf_add(&value, BYTES_OF(next));
    selection_write(&value, selection);
    buf_add_bytes(&value, log.records.p, log.records.n - dropped.n);
    return db_put_state(txn, LOG_KEY, &value);
}

int purge_log_next(struct txn txn, uint64_t *number)
{
    struct purge_log log;
    int rc = read_log(txn, &log);
    *number = log.next;
    return rc;
}

int purge_log_selects(struct txn txn, uint64_t number, const struct frame *frame, bool *selects)
{
    struct purge_log log;
    int rc = read_log(txn, &log);
    *selects = false;
    for (; rc == 0 && number < log.next && !*selects; number++) {
        struct selection selection = selection_take(&log.records); /* past the end: everything */
        *selects = selection_matches(&selection, frame);
    }
    return rc;
}
