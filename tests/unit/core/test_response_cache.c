#include "tests/unit/unit.h"

#include "base/memory.h"
#include "tests/unit/core/fake_loop.h"
#include "tests/unit/core/rig.h"

enum { MB = 1 << 20 }; /* the rig's max_size is 64 of them */

struct reader {
    struct response_waiter waiter;
    struct blob *got; /* a reference */
};

static unsigned jobs_made;

static void make(struct response_job *job, struct cached_response *out)
{
    struct buf bytes = {xcalloc(1, job->size), job->size, job->size};
    out->owner = blob_take(&bytes);
    out->parts[PART_HEAD] = out->owner->bytes;
    jobs_made++;
}

static void free_job(struct response_job *job)
{
    free(job);
}

static void on_done(struct response_waiter *waiter, const struct cached_response *response)
{
    CONTAINER_OF(waiter, struct reader, waiter)->got = blob_ref(response->owner);
}

/* As a call asks: for what is there, or being made, or else anew. False if it is refused. */
static bool ask(struct response_cache *cache, struct reader *reader, unsigned number, size_t size)
{
    struct span key = {(const char *)&number, sizeof number};
    const struct cached_response *response = response_cache_find(cache, key);
    *reader = (struct reader){{on_done}, response != NULL ? blob_ref(response->owner) : NULL};
    if (response != NULL || response_cache_join(cache, key, &reader->waiter))
        return true;
    struct response_job *job = xmalloc(sizeof *job);
    *job = (struct response_job){size, size, .is_kept = true, .make = make, .free = free_job};
    if (!response_cache_add(cache, key, job, &reader->waiter))
        return false;
    response_cache_run(job);
    return true;
}

static void run_jobs(void)
{
    while (fake_run_job())
        continue;
}

static void read_once(struct response_cache *cache, unsigned number, size_t size)
{
    struct reader reader;
    assert_true(ask(cache, &reader, number, size));
    run_jobs();
    assert_int_equal(reader.got->bytes.n, size);
    blob_unref(reader.got);
}

static int set_up(void **state)
{
    jobs_made = 0;
    *state = rig_new("");
    return 0;
}

static int tear_down(void **state)
{
    memory_set_limit(SIZE_MAX);
    rig_free(*state);
    return 0;
}

#define CACHE (&((struct rig *)*state)->cache.responses)

UNIT(all_who_wait_or_still_read_share_one_response)
{
    struct reader first, second, late;
    ask(CACHE, &first, 1, 1000);
    ask(CACHE, &second, 1, 1000);
    run_jobs();
    assert_ptr_equal(first.got, second.got);
    blob_unref(second.got);
    fake_advance(60000);
    ask(CACHE, &late, 1, 1000);
    assert_ptr_equal(first.got, late.got);
    assert_int_equal(jobs_made, 1);

    blob_unref(first.got);
    blob_unref(late.got);
    fake_advance(10000);
    assert_int_equal(CACHE->heap_size, 0);
}

UNIT(a_job_is_skipped_only_if_all_its_waiters_have_left)
{
    struct reader leaver, stayer;
    ask(CACHE, &leaver, 1, 1000);
    response_cache_leave(&leaver.waiter);
    run_jobs();
    assert_int_equal(jobs_made, 0);

    ask(CACHE, &leaver, 1, 1000);
    response_cache_leave(&leaver.waiter);
    ask(CACHE, &stayer, 1, 1000);
    run_jobs();
    assert_null(leaver.got);
    assert_non_null(stayer.got);
    blob_unref(stayer.got);
}

UNIT(many_responses_in_demand_each_get_a_file)
{
    for (int round = 0; round < 5; round++)
        for (unsigned number = 0; number < 100; number++)
            read_once(CACHE, number, 64 << 10);
    assert_int_equal(jobs_made, 100);
    assert_int_equal(CACHE->file_count, 100);
    assert_int_equal(CACHE->heap_size, 0);
}

UNIT(files_take_only_the_room_that_the_store_leaves)
{
    for (int round = 0; round < 2; round++)
        for (unsigned number = 0; number < 10; number++)
            read_once(CACHE, number, (size_t)10 * MB);
    assert_int_equal(jobs_made, 10);
    assert_int_equal(CACHE->file_size, 60 * MB);
    assert_int_equal(CACHE->heap_size, 40 * MB);
}

UNIT(idle_responses_give_way_to_new_ones_but_those_being_read_do_not)
{
    memory_set_limit((size_t)8 * MB);
    for (unsigned number = 0; number < 20; number++)
        read_once(CACHE, number, MB);
    assert_in_range(CACHE->heap_size, MB, 2 * MB);

    struct reader readers[8], joiner;
    unsigned count = 0;
    for (; count < COUNT(readers) && ask(CACHE, &readers[count], 100 + count, MB); count++)
        run_jobs();
    assert_in_range(count, 6, 7);
    assert_true(ask(CACHE, &joiner, 100, MB));
    blob_unref(joiner.got);
    while (count > 0)
        blob_unref(readers[--count].got);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(all_who_wait_or_still_read_share_one_response),
        TEST(a_job_is_skipped_only_if_all_its_waiters_have_left),
        TEST(many_responses_in_demand_each_get_a_file),
        TEST(files_take_only_the_room_that_the_store_leaves),
        TEST(idle_responses_give_way_to_new_ones_but_those_being_read_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
