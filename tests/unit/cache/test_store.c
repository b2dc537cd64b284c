/* One process: storing, finding, tags, and the budget. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/cache/fixture.h"

UNIT(keys_tell_fields_apart)
{
    struct key a = KEY_OF(SPAN("ab"), SPAN("c")), b = KEY_OF(SPAN("a"), SPAN("bc"));
    struct key c = KEY_OF(SPAN("ab"), SPAN("c"), SPAN_NONE), again = KEY_OF(SPAN("ab"), SPAN("c"));
    assert_memory_not_equal(&a, &b, sizeof a);
    assert_memory_not_equal(&a, &c, sizeof a);
    assert_memory_equal(&a, &again, sizeof a);
}

STORE_TEST(an_entry_comes_back_after_a_restart)
{
    open_store(f, MIB);
    uint8_t secret[32];
    memcpy(secret, store_secret(f->store), sizeof secret);
    struct key key = key_for(1);
    struct entry entry = entry_for(f, 1, 5000), found;
    entry.generations = (struct generations){11, 12};
    entry.parts[3] = SPAN("last");
    assert_false(has(f, 1));
    f->pending++;
    store_put(f->store, &key, &entry, on_done, f);
    open_store(f, MIB);
    assert_true(f->pending == 0 && f->stored);

    struct span part;
    store_read_begin(f->store);
    assert_true(store_find(f->store, &key, &found));
    assert_true(has(f, 1)); /* a nested read */
    assert_memory_equal(&found, &entry, offsetof(struct entry, endpoint));
    assert_span_is(found.endpoint, "tool");
    assert_true(entry_part(f->store, &found, 1, &part) && part.n == 0);
    assert_true(entry_part(f->store, &found, 3, &part));
    assert_span_is(part, "last");
    store_read_end(f->store);
    assert_memory_equal(secret, store_secret(f->store), sizeof secret);
    assert_span_is(buf_span(&f->reports), "");
}

STORE_TEST(cursors_reach_superseded_and_keyless_answers)
{
    open_store(f, 4 * MIB);
    uint64_t ids[40];
    for (size_t i = 0; i < COUNT(ids); i++) {
        assert_true(put(f, 1, 1 + i * 150)); /* within a page, and on pages of their own */
        ids[i] = f->last_id;
    }
    for (size_t i = 0; i < COUNT(ids); i++)
        assert_true(has_id(f, ids[i]));

    struct entry keyless = entry_for(f, 2, 100), found;
    assert_true(put_entry(f, NULL, &keyless));
    assert_true(has_id(f, keyless.id));
    assert_int_equal(store_usage(f->store).entries, 1);
    struct key key = key_for(1);
    store_read_begin(f->store);
    assert_true(store_find(f->store, &key, &found));
    assert_int_equal(found.id, ids[COUNT(ids) - 1]);
    store_read_end(f->store);

    keyless.stored.wall_ms -= keyless.keep_ms + 1;
    assert_true(put_entry(f, NULL, &keyless));
    assert_false(has_id(f, keyless.id));
}

STORE_TEST(files_are_private_and_not_inherited)
{
    mode_t mask = umask(0);
    int first_fd = dup(0);
    close(first_fd);
    open_store(f, MIB);
    umask(mask);
    const char *names[] = {".", "..", "data.mdb", "lock.mdb", "store.format", "store.secret"};
    for (size_t i = 0; i < COUNT(names); i++) {
        struct stat file;
        assert_int_equal(stat(path_of(f, names[i]), &file), 0);
        assert_int_equal(file.st_mode & 0777, S_ISDIR(file.st_mode) ? 0700 : 0600);
        for (int fd = first_fd; fd < first_fd + 16; fd++) {
            struct stat opened;
            if (fstat(fd, &opened) == 0 && opened.st_ino == file.st_ino)
                assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
        }
    }
}

STORE_TEST(an_invalidation_holds_at_once_and_writing_it_changes_nothing)
{
    open_store(f, MIB);
    struct key tags[] = {key_for(1), key_for(2)};
    uint64_t generations[300], other = store_generation(f->store, &tags[1], 1);
    generations[0] = store_generation(f->store, tags, 2);
    for (size_t i = 1; i < COUNT(generations); i++) {
        f->pending++;
        store_invalidate(f->store, &tags[0], on_done, f);
        generations[i] = store_generation(f->store, tags, 2);
        for (size_t j = 0; j < i; j++) { /* meanwhile, the writer commits */
            assert_int_not_equal(generations[j], generations[i]);
            assert_int_equal(store_generation(f->store, tags, 2), generations[i]);
        }
        if (i % 7 == 0)
            assert_true(await_writes(f));
    }
    open_store(f, MIB);
    assert_int_equal(store_generation(f->store, tags, 2), generations[COUNT(generations) - 1]);
    assert_int_equal(store_generation(f->store, &tags[1], 1), other);
}

STORE_TEST(an_invalidation_holds_in_a_read_that_began_before_it)
{
    open_store(f, MIB);
    struct key tag = key_for(1);
    while (sem_trywait(&f->woken) == 0)
        continue;
    store_read_begin(f->store);
    uint64_t before = store_generation(f->store, &tag, 1);
    store_invalidate(f->store, &tag, NULL, NULL);
    uint64_t invalidated = store_generation(f->store, &tag, 1);
    sem_wait(&f->woken);
    assert_int_equal(store_generation(f->store, &tag, 1), invalidated);
    store_read_end(f->store);
    assert_int_not_equal(before, invalidated);
}

STORE_TEST(observations_outlive_restarts_and_eviction)
{
    open_store(f, 128 * KIB);
    struct key tag = key_for(0), height = key_for(100), next = key_for(101);
    assert_true(store_observe(f->store, &tag, &height));
    assert_false(store_observe(f->store, &tag, &height));
    uint64_t generation = store_generation(f->store, &tag, 1);
    for (uint64_t i = 0; i < 100; i++)
        assert_true(put(f, i, 9000));
    open_store(f, 128 * KIB);
    assert_false(store_observe(f->store, &tag, &height));
    assert_int_equal(store_generation(f->store, &tag, 1), generation);
    assert_true(store_observe(f->store, &tag, &next));
    assert_int_not_equal(store_generation(f->store, &tag, 1), generation);
}

STORE_TEST(max_size_holds_and_useful_entries_stay)
{
    enum { HOT = 8, CATALOG = 9999 };
    open_store(f, 2 * MIB);
    struct key key = key_for(CATALOG);
    struct entry catalog = entry_for(f, CATALOG, 3000);
    catalog.endpoint = SPAN_NONE;
    catalog.serve_ms = catalog.keep_ms = UINT64_MAX;
    assert_true(put_entry(f, &key, &catalog));
    assert_int_equal(store_usage(f->store).entries, 0);

    for (uint64_t i = 0; i < 2000; i++) {
        assert_true(put(f, i, 1 + random_below(&f->seed, i % 100 == 99 ? 400000 : 16000)));
        assert_true(has(f, i));
        assert_true(store_usage(f->store).bytes <= 2 * MIB);
        for (uint64_t hot = 0; hot < HOT && hot < i; hot++)
            assert_true(has(f, hot));
    }
    assert_true(has(f, CATALOG));
    assert_false(has(f, HOT));
    assert_true(store_usage(f->store).evictions > 1000);
    assert_true(size_of(f, "data.mdb") <= 6 * MIB);
    assert_span_is(buf_span(&f->reports), "");
}

STORE_TEST(expired_entries_go_first)
{
    open_store(f, MIB);
    for (uint64_t i = 0; i < 40; i++)
        assert_true(put(f, i, 7000));
    struct entry keyless = entry_for(f, 0, 7000);
    keyless.serve_ms = 0;
    assert_true(put_entry(f, NULL, &keyless));
    for (uint64_t i = 40; i < 400; i++) {
        struct key key = key_for(i);
        struct entry entry = entry_for(f, i, 7000);
        entry.stored.wall_ms -= entry.serve_ms;
        assert_true(put_entry(f, &key, &entry));
        assert_true(has(f, i));
    }
    for (uint64_t i = 0; i < 40; i++)
        assert_true(has(f, i));
    assert_true(has_id(f, keyless.id));
    assert_false(has(f, 40));
}

STORE_TEST(max_size_can_change)
{
    open_store(f, 256 * KIB);
    assert_true(put(f, 0, 100));
    store_set_max_size(f->store, 8 * MIB);
    for (uint64_t i = 1; i < 30; i++)
        assert_true(has(f, i - 1) && put(f, i, 100000));
    assert_int_equal(store_usage(f->store).entries, 30);
    store_set_max_size(f->store, 256 * KIB);
    assert_true(put(f, 30, 100));
    assert_true(store_usage(f->store).bytes <= 256 * KIB);
    open_store(f, 256 * KIB);
    assert_true(size_of(f, "data.mdb") <= 3 * (256 * KIB));
    assert_int_equal(count_reports(f, "starts empty"), 1);
}

STORE_TEST(an_oversized_answer_is_reported_once)
{
    open_store(f, MIB);
    assert_true(put(f, 1, 100));
    assert_false(put(f, 2, MIB / 2));
    assert_false(put(f, 3, 2 * MIB));
    assert_true(has(f, 1));
    assert_int_equal(count_reports(f, "too large"), 1);
    assert_int_equal(store_usage(f->store).failed_writes, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_tell_fields_apart),
        STORE_CASE(an_entry_comes_back_after_a_restart),
        STORE_CASE(cursors_reach_superseded_and_keyless_answers),
        STORE_CASE(files_are_private_and_not_inherited),
        STORE_CASE(an_invalidation_holds_at_once_and_writing_it_changes_nothing),
        STORE_CASE(an_invalidation_holds_in_a_read_that_began_before_it),
        STORE_CASE(observations_outlive_restarts_and_eviction),
        STORE_CASE(max_size_holds_and_useful_entries_stay),
        STORE_CASE(expired_entries_go_first),
        STORE_CASE(max_size_can_change),
        STORE_CASE(an_oversized_answer_is_reported_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
