#include "proxy/upstream/session/task_table.h"

#include <sys/param.h>
#include <xxhash.h>

enum { TASKS_MAX = 4096, TEXT_MAX_BYTES = 1024 };

/* From the newest, at age 0, until NULL. A restarted child may use an id again. */
static struct task_record *record_at(const struct task_table *table, size_t age)
{
    return age < MIN(table->added, TASKS_MAX) ? &table->ring[(table->added - 1 - age) % TASKS_MAX]
                                              : NULL;
}

void task_table_add(struct task_table *table, struct span id, struct task_record record)
{
    if (js_type(id) != JS_STRING || id.n == strlen("\"\"") || id.n > TEXT_MAX_BYTES)
        return;
    if (table->ring == NULL)
        table->ring = xcalloc(TASKS_MAX, sizeof *table->ring);
    js_unquote(&record.bytes, id);
    record.id.n = record.bytes.n;
    if (record.task.tool.n > TEXT_MAX_BYTES)
        record.task.tool = SPAN_NONE;
    if (record.progress_token.n > TEXT_MAX_BYTES)
        record.progress_token = SPAN_NONE;
    buf_add(&record.bytes, record.task.tool);
    buf_add(&record.bytes, record.progress_token);
    record.id.p = record.bytes.p;
    record.task.tool.p = record.id.p + record.id.n;
    record.progress_token.p = record.task.tool.p + record.task.tool.n;
    record.id_hash = XXH3_64bits(record.id.p, record.id.n);
    struct task_record *slot = &table->ring[table->added++ % TASKS_MAX];
    buf_free(&slot->bytes);
    *slot = record;
}

void task_table_free(struct task_table *table)
{
    struct task_record *record;
    for (size_t age = 0; (record = record_at(table, age)) != NULL; age++)
        buf_free(&record->bytes);
    free(table->ring);
}

const struct task_record *task_by_id(const struct task_table *table, uint64_t backend,
                                     struct span id)
{
    struct buf scratch = {0};
    struct span text = js_text(id, &scratch);
    uint64_t hash = XXH3_64bits(text.p, text.n);
    const struct task_record *record = NULL;
    for (size_t age = 0; text.n > 0 && (record = record_at(table, age)) != NULL; age++)
        if (record->id_hash == hash && (backend == 0 || record->backend == backend) &&
            span_equal(record->id, text))
            break;
    buf_free(&scratch);
    return record;
}

const struct task_record *task_by_token(const struct task_table *table, uint64_t connection,
                                        uint64_t our_token)
{
    const struct task_record *record;
    for (size_t age = 0; (record = record_at(table, age)) != NULL; age++)
        if (record->connection == connection && record->our_token == our_token)
            break;
    return record;
}

void task_table_end_session(struct task_table *table, const struct upstream_session *session)
{
    struct task_record *record;
    for (size_t age = 0; (record = record_at(table, age)) != NULL; age++)
        if (record->session == session)
            record->session = NULL;
}
