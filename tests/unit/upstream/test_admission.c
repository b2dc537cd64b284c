#include "proxy/upstream/admission.h"
#include "tests/unit/unit.h"

static struct admission admission;
static struct ticket tickets[8];
static char started[16]; /* the digit of each ticket that was started, in order */

static void on_start(struct ticket *ticket)
{
    started[strlen(started)] = (char)('0' + (ticket - tickets));
}

/* Enters the first `count` tickets, which must all be accepted. */
static void begin(uint64_t max_running, uint64_t max_queued, size_t count)
{
    memset(tickets, 0, sizeof tickets);
    memset(started, 0, sizeof started);
    admission_init(&admission, on_start);
    admission_set_limits(&admission, max_running, max_queued);
    for (size_t i = 0; i < count; i++)
        assert_true(admission_enter(&admission, &tickets[i]));
}

UNIT(calls_start_in_order_as_slots_come_free)
{
    begin(2, 4, 4);
    assert_string_equal(started, "01");
    admission_leave(&admission, &tickets[1]);
    admission_leave(&admission, &tickets[1]);
    assert_string_equal(started, "012");
    assert_int_equal(admission.running, 2);
    assert_int_equal(admission.queued, 1);
}

UNIT(a_full_queue_refuses_until_a_call_leaves_it)
{
    begin(1, 1, 2);
    assert_false(admission_enter(&admission, &tickets[2]));
    admission_leave(&admission, &tickets[1]);
    assert_true(admission_enter(&admission, &tickets[2]));
    admission_leave(&admission, &tickets[0]);
    assert_string_equal(started, "02");
}

UNIT(new_limits_apply_to_queued_calls)
{
    begin(1, 4, 4);
    admission_set_limits(&admission, 3, 4);
    assert_string_equal(started, "012");
    admission_set_limits(&admission, 1, 4);
    admission_leave(&admission, &tickets[0]);
    assert_string_equal(started, "012");
}

UNIT(a_resumed_call_takes_a_slot_beyond_the_limit)
{
    begin(1, 4, 2);
    admission_occupy(&admission, &tickets[2]);
    admission_leave(&admission, &tickets[0]);
    assert_string_equal(started, "0");
    admission_leave(&admission, &tickets[2]);
    assert_string_equal(started, "01");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_start_in_order_as_slots_come_free),
        cmocka_unit_test(a_full_queue_refuses_until_a_call_leaves_it),
        cmocka_unit_test(new_limits_apply_to_queued_calls),
        cmocka_unit_test(a_resumed_call_takes_a_slot_beyond_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
