#include "proxy/upstream/transport/upstream_context.h"
#include "tests/unit/unit.h"

static int status;

UNIT(a_pause_counts_down_for_its_identity_alone)
{
    struct pauses pauses = {0};
    pauses_add(&pauses, SPAN("a"), 429, 3, 1000);
    assert_int_equal(pauses_left(&pauses, SPAN("a"), 1000, &status), 3);
    assert_int_equal(status, 429);
    assert_int_equal(pauses_left(&pauses, SPAN("a"), 3999, &status), 1);
    assert_int_equal(pauses_left(&pauses, SPAN("a"), 4000, &status), 0);
    assert_int_equal(pauses_left(&pauses, SPAN_NONE, 1000, &status), 0);
}

UNIT(a_pause_is_never_shortened_and_lasts_an_hour_at_most)
{
    struct pauses pauses = {0};
    pauses_add(&pauses, SPAN_NONE, 503, UINT64_MAX, 0);
    pauses_add(&pauses, SPAN_NONE, 429, 1, 0);
    assert_int_equal(pauses_left(&pauses, SPAN_NONE, 0, &status), 3600);
}

UNIT(among_too_many_identities_the_longest_pauses_stay)
{
    struct pauses pauses = {0};
    pauses_add(&pauses, SPAN("long"), 429, 60, 0);
    for (uint64_t i = 0; i < 2 * COUNT(pauses.items); i++)
        pauses_add(&pauses, (struct span){(const char *)&i, sizeof i}, 429, 5, 0);
    assert_int_equal(pauses_left(&pauses, SPAN("long"), 0, &status), 60);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_counts_down_for_its_identity_alone),
        cmocka_unit_test(a_pause_is_never_shortened_and_lasts_an_hour_at_most),
        cmocka_unit_test(among_too_many_identities_the_longest_pauses_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
