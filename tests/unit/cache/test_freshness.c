#include "cache/freshness.h"
#include "tests/unit/unit.h"

static const struct moment stored = {.wall_ms = 1000000, .boot_ms = 50000, .boot_id = 7};
static const struct generations generations = {.writes = 1, .watches = 2};
static const struct lifetimes lifetimes = {100, 50, 400};

static struct moment after(uint64_t ms)
{
    return (struct moment){stored.wall_ms + ms, stored.boot_ms + ms, stored.boot_id};
}

UNIT(an_answer_passes_through_its_windows)
{
    static const struct {
        uint64_t age_ms;
        int state;
        bool if_error;
    } cases[] = {
        {0, FRESH, true},
        {99, FRESH, true},
        {100, STALE_WHILE_REVALIDATING, true},
        {149, STALE_WHILE_REVALIDATING, true},
        {150, EXPIRED, true},
        {499, EXPIRED, true},
        {500, EXPIRED, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct freshness got =
            freshness_at(stored, generations, generations, &lifetimes, after(cases[i].age_ms));
        assert_int_equal(got.state, cases[i].state);
        assert_int_equal(got.if_error, cases[i].if_error);
        assert_int_equal(got.age_ms, cases[i].age_ms);
    }
}

UNIT(a_watch_leaves_only_stale_if_error)
{
    struct generations invalidated = {generations.writes, 9};
    struct freshness got = freshness_at(stored, generations, invalidated, &lifetimes, after(1));
    assert_int_equal(got.state, EXPIRED);
    assert_true(got.if_error);
    assert_false(freshness_at(stored, generations, invalidated, &lifetimes, after(500)).if_error);
    assert_false(freshness_at(stored, generations, invalidated, &(struct lifetimes){100}, after(1))
                     .if_error);
}

UNIT(a_write_leaves_nothing)
{
    struct generations invalidated = {9, generations.watches};
    struct freshness got = freshness_at(stored, generations, invalidated, &lifetimes, after(1));
    assert_int_equal(got.state, EXPIRED);
    assert_false(got.if_error);
}

UNIT(endless_lifetimes_do_not_wrap)
{
    struct lifetimes endless = {100, UINT64_MAX, UINT64_MAX};
    struct freshness got = freshness_at(stored, generations, generations, &endless, after(5000));
    assert_int_equal(got.state, STALE_WHILE_REVALIDATING);
    assert_true(got.if_error);
    got = freshness_at(stored, generations, generations, &endless, (struct moment){0, 1, 8});
    assert_int_equal(got.state, EXPIRED);
    assert_false(got.if_error);
}

UNIT(no_setting_of_the_wall_clock_makes_an_answer_younger)
{
    uint64_t seed = 4;
    for (int i = 0; i < 1000; i++) {
        uint64_t passed = random_below(&seed, 100000);
        struct moment now = after(passed);
        now.wall_ms = random_below(&seed, 2 * stored.wall_ms);
        assert_true(moment_age_ms(stored, now) >= passed);
        assert_true(stored.wall_ms + moment_age_ms(stored, now) >= now.wall_ms);
    }
}

UNIT(after_a_reboot_the_wall_clock_must_be_plausible)
{
    assert_int_equal(moment_age_ms(stored, (struct moment){1090000, 60000, 8}), 90000);
    assert_int_equal(moment_age_ms(stored, (struct moment){1030000, 60000, 8}), UINT64_MAX);
    assert_int_equal(moment_age_ms(stored, (struct moment){999999, 10, 8}), UINT64_MAX);
    /* Where boots cannot be told apart by their id. */
    assert_int_equal(moment_age_ms(stored, (struct moment){1000001, 9000, 7}), UINT64_MAX);
}

UNIT(an_answer_stored_just_after_the_clock_was_read_is_new)
{
    assert_int_equal(moment_age_ms(after(3), stored), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_passes_through_its_windows),
        cmocka_unit_test(a_watch_leaves_only_stale_if_error),
        cmocka_unit_test(a_write_leaves_nothing),
        cmocka_unit_test(endless_lifetimes_do_not_wrap),
        cmocka_unit_test(no_setting_of_the_wall_clock_makes_an_answer_younger),
        cmocka_unit_test(after_a_reboot_the_wall_clock_must_be_plausible),
        cmocka_unit_test(an_answer_stored_just_after_the_clock_was_read_is_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
