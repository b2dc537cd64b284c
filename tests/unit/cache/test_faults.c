/* Kills, damage, and disks that cannot be used. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/admin.h"
#include "tests/unit/cache/fixture.h"

#ifndef ROUNDS
#define ROUNDS 20
#endif

enum { PAGE = 4096, ENTRIES = 80 };

static size_t random_size(struct fixture *f, uint64_t number)
{
    return 1 + random_below(&f->seed, number % 2 == 0 ? 900 : 9000);
}

static void fill(struct fixture *f)
{
    for (uint64_t i = 0; i < ENTRIES; i++)
        assert_true(put(f, i, random_size(f, i)));
}

/* has() fails the test on a wrong answer. */
static size_t count_entries(struct fixture *f)
{
    size_t count = 0;
    for (uint64_t i = 0; i < ENTRIES; i++)
        count += has(f, i);
    return count;
}

/* A peer's step, without waiting for its end. */
static void peer_release(const struct peer *peer)
{
    assert_int_equal(send(peer->socket, "", 1, 0), 1);
}

/* A write may find no room: while the other peer waits for a processor in the middle of a read, no
 * page can be used again. */
static void write_forever(struct fixture *f)
{
    open_store(f, 512 * KIB);
    for (struct key tag = key_for(0);; invalidate(f, &tag))
        for (uint64_t i = 0; i < ENTRIES; i++)
            put(f, i, random_size(f, i));
}

STORE_TEST(a_kill_at_any_moment_leaves_it_whole)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 4 == 0)
            unlink(path_of(f, "data.mdb")); /* so that some die while they create it */
        struct peer peers[] = {peer_start(f, write_forever), peer_start(f, write_forever)};
        for (size_t i = 0; i < COUNT(peers); i++)
            peer_release(&peers[i]);
        for (size_t i = 0; i < COUNT(peers); i++) {
            usleep((useconds_t)random_below(&f->seed, round % 4 == 0 ? 1500 : 15000));
            peer_kill(&peers[i]);
        }
        open_store(f, 512 * KIB);
        assert_int_equal(count_entries(f), store_usage(f->store).entries);
        assert_true(put(f, 0, 100));
        close_store(f);
        assert_span_is(buf_span(&f->reports), "");
    }
}

static void scribble(struct fixture *f, uint64_t offset, size_t size)
{
    struct entry noise = entry_for(f, random_below(&f->seed, UINT64_MAX), size);
    overwrite(f, "data.mdb", offset, noise.parts[0]);
}

static void damage(struct fixture *f, int kind)
{
    static const char zeros[PAGE];
    uint64_t size = size_of(f, "data.mdb"), page = random_below(&f->seed, size / PAGE) * PAGE;
    switch (kind % 5) {
    case 0:
        scribble(f, page, PAGE);
        break;
    case 1:
        overwrite(f, "data.mdb", page, (struct span){zeros, PAGE});
        break;
    case 2:
        assert_int_equal(truncate(path_of(f, "data.mdb"), (off_t)random_below(&f->seed, size)), 0);
        break;
    case 3:
        scribble(f, 0, size);
        break;
    default:
        for (int i = 0; i < 20; i++)
            scribble(f, random_below(&f->seed, size), 1);
    }
}

STORE_TEST(a_damaged_store_is_whole_or_set_aside)
{
    for (int round = 0; round < ROUNDS; round++) {
        unlink(path_of(f, "data.mdb"));
        open_store(f, MIB);
        fill(f);
        close_store(f);
        damage(f, round);
        f->reports.n = 0;
        open_store(f, MIB);
        /* The damage may have met only unused bytes. */
        assert_int_equal(count_entries(f), count_reports(f, "set aside") == 1 ? 0 : ENTRIES);
        fill(f);
    }
    assert_int_equal(access(path_of(f, "damaged.mdb"), F_OK), 0);
}

STORE_TEST(damage_that_only_a_write_would_meet_is_found_at_the_start)
{
    /* In LMDB's page header: the page's number, its kind, and its gap or its length. */
    static const uint64_t offsets[] = {3, 11, 15};
    for (size_t i = 0; i < COUNT(offsets); i++) {
        open_store(f, MIB);
        assert_true(put(f, 1, 9000));
        close_store(f);
        struct buf file = read_whole(f, "data.mdb");
        const char *part = memmem(file.p, file.n, entry_for(f, 1, 64).parts[0].p, 64);
        uint64_t page = (uint64_t)(part - file.p) / PAGE * PAGE;
        buf_free(&file);
        overwrite(f, "data.mdb", page + offsets[i], SPAN("\x7f"));
        open_store(f, MIB);
        assert_int_equal(count_reports(f, "set aside"), i + 1);
    }
}

static void run_into_damage(struct fixture *f)
{
    for (int round = 0; round < ROUNDS; round++) {
        unlink(path_of(f, "data.mdb"));
        open_store(f, MIB);
        fill(f);
        damage(f, round);
        count_entries(f);
        for (uint64_t i = 0; i < ENTRIES; i++)
            put(f, i, 500);
        count_entries(f);
        assert_true(put(f, 0, 100) || put(f, 0, 100));
        close_store(f);
    }
    assert_true(count_reports(f, "set aside") > 0);
}

STORE_TEST(damage_while_it_runs_is_survived)
{
    /* In a peer, since LMDB leaks the pages of a write that it crashed in. */
    struct peer peer = peer_start(f, run_into_damage);
    peer_step(&peer);
    peer_kill(&peer);
}

STORE_TEST(no_generation_carries_over_to_a_new_store)
{
    open_store(f, MIB);
    struct key tag = key_for(0);
    uint64_t first = store_generation(f->store, &tag, 1);
    assert_true(invalidate(f, &tag) && put(f, 1, 100));
    uint64_t second = store_generation(f->store, &tag, 1);
    assert_int_equal(truncate(path_of(f, "data.mdb"), 0), 0);
    assert_false(has(f, 1));
    assert_true(put(f, 2, 100) && has(f, 2));
    assert_int_equal(count_reports(f, "set aside"), 1);
    uint64_t third = store_generation(f->store, &tag, 1);
    assert_true(third != first && third != second);
}

static void read_while_truncated(struct fixture *f)
{
    enum { SIZE = 5 * PAGE };
    open_store(f, MIB);
    assert_true(put(f, 1, SIZE));
    struct key key = key_for(1);
    struct entry entry;
    struct span part = SPAN_NONE;
    store_read_begin(f->store);
    assert_true(store_find(f->store, &key, &entry) && entry_part(f->store, &entry, 0, &part));
    assert_true(store_read_is_intact(f->store));
    assert_int_equal(truncate(path_of(f, "data.mdb"), 0), 0);
    static const char zeros[SIZE];
    assert_true(span_equal(part, (struct span){zeros, SIZE}));
    assert_false(store_read_is_intact(f->store));
    assert_false(store_read_end(f->store));
    assert_false(has(f, 1));
    assert_true(put(f, 2, 100) && has(f, 2));
    assert_int_equal(count_reports(f, "set aside"), 1);
}

STORE_TEST(truncation_under_a_checked_part_is_survived)
{
    struct peer peer = peer_start(f, read_while_truncated);
    peer_step(&peer);
    peer_kill(&peer);
}

static void start_and_write(struct fixture *f)
{
    open_store(f, MIB);
    assert_true(put(f, (uint64_t)getpid(), 100));
}

STORE_TEST(processes_that_start_together_agree_on_one_new_store)
{
    open_store(f, MIB);
    fill(f);
    close_store(f);
    scribble(f, 2 * PAGE, size_of(f, "data.mdb") - 2 * PAGE);
    struct buf damaged = read_whole(f, "data.mdb");
    struct peer peers[6];
    for (size_t i = 0; i < COUNT(peers); i++)
        peers[i] = peer_start(f, start_and_write);
    for (size_t i = 0; i < COUNT(peers); i++)
        peer_release(&peers[i]);
    open_store(f, MIB);
    for (size_t i = 0; i < COUNT(peers); i++) {
        char byte;
        assert_int_equal(read(peers[i].socket, &byte, 1), 1);
        assert_true(has(f, (uint64_t)peers[i].pid));
        peer_kill(&peers[i]);
    }
    struct buf kept = read_whole(f, "damaged.mdb");
    assert_true(span_equal(buf_span(&kept), buf_span(&damaged)));
    buf_free(&kept);
    buf_free(&damaged);
}

STORE_TEST(a_deleted_store_is_made_again)
{
    open_store(f, MIB);
    assert_true(put(f, 1, 100));
    assert_int_equal(unlink(path_of(f, "data.mdb")), 0);
    assert_true(put(f, 2, 100));
    assert_true(!has(f, 1) && has(f, 2));
}

static struct key digest_files(const struct fixture *f)
{
    const char *names[] = {"data.mdb", "lock.mdb", "store.format", "store.secret"};
    struct key digest = {0};
    for (size_t i = 0; i < COUNT(names); i++) {
        struct buf bytes = read_whole(f, names[i]);
        digest = KEY_OF(key_span(&digest), buf_span(&bytes));
        buf_free(&bytes);
    }
    return digest;
}

static void assert_it_keeps_nothing(struct fixture *f)
{
    struct key tag = key_for(0);
    uint64_t generation = store_generation(f->store, &tag, 1);
    assert_false(put(f, 1, 100) || has(f, 1) || invalidate(f, &tag));
    assert_false(store_usage(f->store).usable);
    assert_int_not_equal(store_generation(f->store, &tag, 1), generation);
    assert_true(store_observe(f->store, &tag, &tag));
    assert_false(store_observe(f->store, &tag, &tag));
    assert_int_equal(count_reports(f, "not stored"), 1);
    close_store(f);
}

STORE_TEST(a_newer_format_is_left_as_it_is)
{
    open_store(f, MIB);
    fill(f);
    close_store(f);
    overwrite(f, "store.format", 0, SPAN("ergo-mcp-proxy store 3\n"));
    struct key before = digest_files(f);
    open_store(f, MIB);
    assert_it_keeps_nothing(f);
    uint64_t count;
    assert_false(admin_purge(f->dir, (struct selection){0}, &count, &f->reports));
    assert_int_equal(count_reports(f, "newer format"), 2);
    struct key after = digest_files(f);
    assert_memory_equal(&before, &after, sizeof before);
}

STORE_TEST(garbage_in_the_small_files_is_damage)
{
    open_store(f, MIB);
    close_store(f);
    struct span garbage = entry_for(f, 0, 500).parts[0];
    overwrite(f, "store.format", 0, garbage);
    overwrite(f, "store.secret", 0, garbage);
    overwrite(f, "lock.mdb", 0, garbage);
    uint64_t count;
    assert_false(admin_purge(f->dir, (struct selection){0}, &count, &f->reports));
    assert_int_equal(count_reports(f, "is damaged"), 1);
    open_store(f, MIB);
    assert_int_equal(count_reports(f, "set aside as"), 1);
    assert_true(put(f, 1, 100));
    assert_int_equal(size_of(f, "store.secret"), 32);
}

STORE_TEST(an_unusable_directory_keeps_nothing)
{
    assert_int_equal(mknod(path_of(&(struct fixture){.dir = f->root}, "var"), S_IFREG, 0), 0);
    open_store(f, MIB);
    assert_int_equal(count_reports(f, "Not a directory"), 1);
    assert_it_keeps_nothing(f);
}

STORE_TEST(a_full_disk_loses_no_invalidation)
{
    open_store(f, MIB);
    assert_true(put(f, 1, 100));
    struct key tag = key_for(0);
    uint64_t before = store_generation(f->store, &tag, 1);
    limit_files_to(PAGE);
    bool wrote = put(f, 2, 100) || put(f, 3, 100) || invalidate(f, &tag);
    limit_files_to(UINT64_MAX);
    assert_false(wrote);
    assert_true(has(f, 1));
    assert_int_equal(count_reports(f, "not stored"), 1);
    uint64_t invalidated = store_generation(f->store, &tag, 1);
    assert_int_not_equal(invalidated, before);
    assert_true(put(f, 2, 100));
    open_store(f, MIB);
    assert_int_equal(store_generation(f->store, &tag, 1), invalidated);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_CASE(a_kill_at_any_moment_leaves_it_whole),
        STORE_CASE(a_damaged_store_is_whole_or_set_aside),
        STORE_CASE(damage_that_only_a_write_would_meet_is_found_at_the_start),
        STORE_CASE(damage_while_it_runs_is_survived),
        STORE_CASE(no_generation_carries_over_to_a_new_store),
        STORE_CASE(truncation_under_a_checked_part_is_survived),
        STORE_CASE(processes_that_start_together_agree_on_one_new_store),
        STORE_CASE(a_deleted_store_is_made_again),
        STORE_CASE(a_newer_format_is_left_as_it_is),
        STORE_CASE(garbage_in_the_small_files_is_damage),
        STORE_CASE(an_unusable_directory_keeps_nothing),
        STORE_CASE(a_full_disk_loses_no_invalidation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
