/* Scans and purges from within the proxy, and calls that were under way meanwhile. */
#include <sodium.h>

#include "cache/scan.h"
#include "tests/unit/cache/fixture.h"

static uint64_t purge(struct fixture *f, const char *glob, const char *key)
{
    struct scan scan = {{glob, key}, .purges = true};
    f->pending++;
    store_scan(f->store, &scan, on_done, f);
    assert_true(await_writes(f));
    return scan.purged;
}

static uint64_t purge_key(struct fixture *f, uint64_t number)
{
    char digits[13];
    struct key key = key_for(number);
    return purge(f, NULL, sodium_bin2hex(digits, sizeof digits, key.bytes, 6));
}

/* Both ways of asking must agree. */
static bool stores_late(struct fixture *f, uint64_t number, uint64_t next_purge)
{
    struct key key = key_for(number);
    struct entry entry = entry_for(f, number, 100);
    entry.next_purge = next_purge;
    bool was_purged = store_was_purged(f->store, next_purge, &key, entry.endpoint);
    assert_int_equal(put_entry(f, &key, &entry), !was_purged);
    return !was_purged;
}

static void count_visit(void *count, const struct frame *frame)
{
    *(uint64_t *)count += frame_is_listed(frame);
}

STORE_TEST(a_scan_visits_each_entry_once)
{
    open_store(f, 4 * MIB);
    for (uint64_t i = 0; i < 600; i++)
        assert_true(put(f, i, 10));
    uint64_t count = 0;
    struct scan scan = {{"t*"}, .visit = count_visit, .context = &count};
    f->pending++;
    store_scan(f->store, &scan, on_done, f);
    assert_true(await_writes(f));
    assert_int_equal(count, 600);
    assert_int_equal(purge(f, "other", NULL), 0);
    assert_int_equal(purge(f, "tool", NULL), 600);
}

STORE_TEST(a_purge_by_key_takes_its_older_answers_too)
{
    open_store(f, MIB);
    assert_true(put(f, 1, 100));
    uint64_t superseded = f->last_id;
    assert_true(put(f, 1, 100) && put(f, 2, 100));
    assert_int_equal(purge_key(f, 1), 1);
    assert_false(has(f, 1) || has_id(f, superseded));
    assert_true(has(f, 2));
}

STORE_TEST(a_purge_refuses_only_what_it_selects_of_calls_under_way)
{
    open_store(f, MIB);
    uint64_t before = store_next_purge(f->store);
    purge_key(f, 1);
    purge(f, "other", NULL);
    purge(f, "", NULL);
    assert_false(stores_late(f, 1, before));
    assert_true(stores_late(f, 2, before));
    uint64_t between = store_next_purge(f->store);
    assert_true(stores_late(f, 1, between));
    purge(f, "t*", NULL);
    assert_false(stores_late(f, 3, between));
    assert_true(stores_late(f, 3, store_next_purge(f->store)));
}

STORE_TEST(a_call_older_than_the_log_is_refused)
{
    open_store(f, MIB);
    uint64_t before = store_next_purge(f->store);
    for (int i = 0; i < 32; i++)
        purge(f, "other", NULL);
    assert_true(stores_late(f, 1, before));
    purge(f, "other", NULL);
    assert_false(stores_late(f, 2, before));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_CASE(a_scan_visits_each_entry_once),
        STORE_CASE(a_purge_by_key_takes_its_older_answers_too),
        STORE_CASE(a_purge_refuses_only_what_it_selects_of_calls_under_way),
        STORE_CASE(a_call_older_than_the_log_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
