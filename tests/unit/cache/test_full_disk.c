/* A file that cannot grow. A limit on file size stands in for a full disk. */
#include <unistd.h>

#include "cache/admin.h"
#include "tests/unit/cache/fixture.h"

enum { PAGE = 4096, OTHER = 100000 };

STORE_TEST(a_file_that_cannot_grow_evicts_to_make_room)
{
    static const uint64_t limits[] = {200 * KIB, MIB + 512, 3 * MIB};
    for (size_t round = 0; round < COUNT(limits); round++) {
        unlink(path_of(f, "data.mdb"));
        f->reports.n = 0;
        limit_files_to(limits[round]);
        open_store(f, 64 * MIB);
        unsigned refused = 0;
        for (uint64_t i = 0; i < 1200; i++) {
            bool is_large = i % 10 == 0;
            size_t size = 1 + random_below(&f->seed, is_large ? limits[round] / 32 : 4000);
            bool is_stored = put(f, i, size);
            assert_true(is_stored || is_large);
            assert_int_equal(has(f, i), is_stored);
            refused += !is_stored;
        }
        /* A large frame needs its pages in one run, and ids are random, so a few of the 120 may
         * find none. */
        assert_in_range(refused, 0, 12);
        assert_true(store_usage(f->store).bytes > limits[round] / 8);
        assert_int_equal(count_reports(f, "cannot grow"), 1);
        assert_int_equal(count_reports(f, "not stored") > 0, refused > 0);
        close_store(f);
    }
}

STORE_TEST(it_grows_again_when_there_is_room)
{
    limit_files_to(MIB);
    open_store(f, 64 * MIB);
    for (uint64_t i = 0; i < 200; i++)
        assert_true(put(f, i, 8000));
    uint64_t entries = store_usage(f->store).entries;
    assert_false(put(f, 200, MIB)); /* and nothing is evicted for it */
    assert_int_equal(store_usage(f->store).entries, entries);
    limit_files_to(UINT64_MAX);
    for (uint64_t i = 200; i < 400; i++)
        assert_true(put(f, i, 8000));
    assert_int_equal(store_usage(f->store).entries, entries + 200);
}

static void fill_and_close(struct fixture *f, uint64_t count)
{
    open_store(f, 64 * MIB);
    for (uint64_t i = 0; i < count; i++)
        assert_true(put(f, i, 1500));
    struct key key = key_for(OTHER);
    struct entry entry = entry_for(f, OTHER, 100);
    entry.endpoint = SPAN("other");
    assert_true(put_entry(f, &key, &entry));
    close_store(f);
}

STORE_TEST(a_purge_needs_no_new_space)
{
    fill_and_close(f, 3000);
    limit_files_to(size_of(f, "data.mdb"));
    uint64_t count;
    assert_true(admin_purge(f->dir, (struct selection){"tool"}, &count, &f->reports));
    assert_int_equal(count, 3000);
    open_store(f, 64 * MIB);
    assert_true(has(f, OTHER) && !has(f, 0) && put(f, 0, 1500));
    assert_int_equal(count_reports(f, "deleted"), 0);
}

STORE_TEST(a_purge_that_cannot_write_at_all_deletes_the_store)
{
    fill_and_close(f, 10);
    limit_files_to(PAGE);
    uint64_t count;
    assert_true(admin_purge(f->dir, (struct selection){"tool"}, &count, &f->reports));
    assert_int_equal(count, 11);
    assert_int_equal(count_reports(f, "all of it was deleted"), 1);
    assert_int_not_equal(access(path_of(f, "data.mdb"), F_OK), 0);
}

STORE_TEST(a_file_over_the_limit_on_file_size_is_replaced)
{
    fill_and_close(f, 300);
    limit_files_to(size_of(f, "data.mdb") / 2);
    open_store(f, 64 * MIB);
    assert_int_equal(count_reports(f, "starts empty"), 1);
    assert_true(put(f, 1, 1500));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_CASE(a_file_that_cannot_grow_evicts_to_make_room),
        STORE_CASE(it_grows_again_when_there_is_room),
        STORE_CASE(a_purge_needs_no_new_space),
        STORE_CASE(a_purge_that_cannot_write_at_all_deletes_the_store),
        STORE_CASE(a_file_over_the_limit_on_file_size_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
