/* Several processes on one directory: proxies, the commands, and ones that are stuck or killed. */
#include <unistd.h>

#include "cache/admin.h"
#include "cache/change.h"
#include "tests/unit/cache/fixture.h"

static void second_proxy(struct fixture *f)
{
    open_store(f, 16 * MIB);
    struct key tag = key_for(0), seen = key_for(7);
    assert_true(has(f, 1));
    assert_true(store_observe(f->store, &tag, &seen));
    for (uint64_t i = 2; i < 40; i++)
        assert_true(put(f, i, 100000));
    overwrite(f, "secret-seen", 0, (struct span){(const char *)store_secret(f->store), 32});
}

STORE_TEST(processes_share_entries_tags_and_the_secret)
{
    struct peer peer = peer_start(f, second_proxy);
    open_store(f, 512 * KIB);
    struct key tag = key_for(0), seen = key_for(7);
    uint64_t generation = store_generation(f->store, &tag, 1);
    assert_true(put(f, 1, 100));
    peer_step(&peer); /* grows the file past this process's map */
    assert_true(put(f, 40, 100));
    assert_true(has(f, 40));
    open_store(f, 512 * KIB); /* too large a file, but in use */
    peer_kill(&peer);
    assert_int_not_equal(store_generation(f->store, &tag, 1), generation);
    assert_false(store_observe(f->store, &tag, &seen));
    struct buf secret = read_whole(f, "secret-seen");
    assert_memory_equal(secret.p, store_secret(f->store), 32);
    buf_free(&secret);
    assert_span_is(buf_span(&f->reports), "");
}

static void hold_the_write_lock(struct fixture *f)
{
    static struct db db;
    assert_int_equal(db_open(&db, f->dir, DB_WRITE, MIB, tags_create), 0);
    assert_int_equal(change_begin(&(struct change){.txn = {&db}}), 0);
}

STORE_TEST(a_held_lock_stops_only_writes)
{
    struct peer peer = peer_start(f, hold_the_write_lock);
    open_store(f, MIB);
    assert_true(put(f, 1, 100));
    peer_step(&peer);
    struct key key = key_for(2);
    struct entry entry = entry_for(f, 2, 100);
    uint64_t generation = store_generation(f->store, &key, 1);
    store_invalidate(f->store, &key, NULL, NULL);
    while (store_usage(f->store).failed_writes < 2) {
        f->pending++;
        store_put(f->store, &key, &entry, on_done, f);
    }
    store_poll(f->store);
    assert_int_equal(count_reports(f, "fall behind"), 1);
    assert_true(has(f, 1));
    assert_false(has(f, 2));
    assert_int_not_equal(store_generation(f->store, &key, 1), generation);

    peer_kill(&peer);
    while (!has(f, 2))
        await_event(f);
}

static void close_while_blocked(struct fixture *f)
{
    open_store(f, MIB);
    struct key key = key_for(1);
    struct entry entry = entry_for(f, 1, 100);
    f->pending++;
    store_put(f->store, &key, &entry, on_done, f);
    close_store(f);
    assert_true(f->pending == 0 && !f->stored);
}

STORE_TEST(a_held_lock_stops_neither_opening_nor_closing)
{
    struct peer holder = peer_start(f, hold_the_write_lock);
    struct peer closer = peer_start(f, close_while_blocked);
    peer_step(&holder);
    peer_step(&closer);
    peer_kill(&closer);
    peer_kill(&holder);
}

static void hold_a_snapshot(struct fixture *f)
{
    open_store(f, 512 * KIB);
    store_read_begin(f->store);
}

STORE_TEST(a_map_that_a_stuck_reader_filled_recovers)
{
    struct peer peer = peer_start(f, hold_a_snapshot);
    open_store(f, 512 * KIB);
    peer_step(&peer);
    uint64_t number = 0;
    while (put(f, number, 20000))
        assert_true(++number < 1000);
    assert_false(put(f, number, 20000));
    assert_int_equal(count_reports(f, "not stored"), 1);
    peer_kill(&peer);
    assert_true(put(f, number, 20000));
}

static void count_visit(void *count, const struct frame *frame)
{
    *(uint64_t *)count += frame_is_listed(frame);
}

static uint64_t listed(struct fixture *f, const char *glob)
{
    uint64_t count = 0;
    struct disk_usage usage;
    struct scan scan = {{glob}, .visit = count_visit, .context = &count};
    assert_true(admin_scan(f->dir, &scan, &usage, &f->reports));
    return count;
}

static uint64_t purged(struct fixture *f, const char *glob)
{
    uint64_t count;
    assert_true(admin_purge(f->dir, (struct selection){glob}, &count, &f->reports));
    return count;
}

static void run_commands(struct fixture *f)
{
    assert_int_equal(listed(f, NULL), 601);
    assert_int_equal(listed(f, "o*"), 1);
    assert_int_equal(purged(f, "t??l"), 600);
    peer_yield();
    assert_int_equal(purged(f, "*"), 1);
    peer_yield();
    assert_int_equal(purged(f, NULL), 0);
}

STORE_TEST(a_purge_takes_effect_at_once)
{
    enum { OTHER = 1000, OWN };
    struct peer peer = peer_start(f, run_commands);
    open_store(f, 4 * MIB);
    assert_true(put(f, 0, 10));
    uint64_t superseded = f->last_id;
    for (uint64_t i = 0; i < 600; i++)
        assert_true(put(f, i, 10));
    for (uint64_t i = OTHER; i <= OWN; i++) {
        struct key key = key_for(i);
        struct entry entry = entry_for(f, i, 10);
        entry.endpoint = i == OTHER ? SPAN("other") : SPAN_NONE;
        assert_true(put_entry(f, &key, &entry));
    }
    peer_step(&peer);
    assert_false(has(f, 0) || has(f, 599) || has_id(f, superseded));
    assert_true(has(f, OTHER));
    assert_int_equal(store_usage(f->store).entries, 1);
    peer_step(&peer);
    assert_true(!has(f, OTHER) && has(f, OWN));
    peer_step(&peer);
    assert_false(has(f, OWN));
    peer_kill(&peer);
}

STORE_TEST(a_missing_directory_is_an_empty_cache)
{
    assert_int_equal(listed(f, NULL), 0);
    assert_int_equal(purged(f, NULL), 0);
    assert_int_not_equal(access(f->dir, F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_CASE(processes_share_entries_tags_and_the_secret),
        STORE_CASE(a_held_lock_stops_only_writes),
        STORE_CASE(a_held_lock_stops_neither_opening_nor_closing),
        STORE_CASE(a_map_that_a_stuck_reader_filled_recovers),
        STORE_CASE(a_purge_takes_effect_at_once),
        STORE_CASE(a_missing_directory_is_an_empty_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
