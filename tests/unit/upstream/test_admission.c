#include "proxy/upstream/queue/admission.h"
#include "tests/unit/unit.h"

static struct admission admission;
static uint64_t slots;
static struct queue_entry entries[8];
static char started[16], refused[16], dropped[16]; /* the digit of each such entry, in order */

static void note(char *list, const struct queue_entry *entry)
{
    list[strlen(list)] = (char)('0' + (entry - entries));
}

static void on_start(struct queue_entry *entry)
{
    note(started, entry);
}

static void on_refuse(struct queue_entry *entry, bool is_full)
{
    assert_int_equal(is_full, entry->deadline_ms == 0);
    note(refused, entry);
}

static void on_drop(struct queue_entry *entry)
{
    note(dropped, entry);
}

static void enter(size_t i, uint64_t client, uint64_t deadline_ms)
{
    entries[i] = (struct queue_entry){client, deadline_ms, &slots};
    admission_enter(&admission, &entries[i], 0, SPAN("tool"), 0);
}

static void leave(size_t i)
{
    admission_leave(&admission, &entries[i], 0);
}

static void end(void)
{
    admission.max_running = 0;
    for (size_t i = 0; i < COUNT(entries); i++)
        leave(i);
    assert_int_equal(slots + admission.running + admission.queued + admission.overdue, 0);
    admission_free(&admission);
}

/* Enters the first `count` entries. */
static void begin(uint64_t max_running, uint64_t max_queued, size_t count)
{
    static const struct admission_hooks hooks = {on_start, on_refuse, on_drop};
    end();
    memset(entries, 0, sizeof entries);
    memset(started, 0, sizeof started);
    memset(refused, 0, sizeof refused);
    memset(dropped, 0, sizeof dropped);

    admission_init(&admission, &hooks);
    admission.max_running = max_running;
    admission.max_queued = max_queued;
    admission.max_overdue = 2;
    for (size_t i = 0; i < count; i++)
        enter(i, 0, 0);
}

UNIT(calls_start_in_order_as_slots_come_free)
{
    begin(2, 4, 4);
    assert_string_equal(started, "01");
    leave(1);
    leave(1);
    assert_string_equal(started, "012");
    assert_int_equal(admission.running, 2);
    assert_int_equal(admission.queued, 1);
}

UNIT(a_full_queue_refuses_until_a_call_leaves_it)
{
    begin(1, 1, 3);
    leave(1);
    enter(3, 0, 0);
    leave(0);
    assert_string_equal(started, "03");
    assert_string_equal(refused, "2");
}

UNIT(new_limits_apply_to_queued_calls)
{
    begin(1, 4, 4);
    admission.max_running = 3;
    admission_review(&admission, 0);
    assert_string_equal(started, "012");
    admission.max_running = 1;
    leave(0);
    assert_string_equal(started, "012");
}

UNIT(a_resumed_call_takes_a_slot_beyond_the_limit)
{
    begin(1, 4, 2);
    entries[2].slots = &slots;
    admission_occupy(&admission, &entries[2]);
    leave(0);
    assert_string_equal(started, "0");
    leave(2);
    assert_string_equal(started, "01");
}

UNIT(overdue_calls_give_up_their_slots_and_the_oldest_is_dropped)
{
    begin(1, 4, 4);
    for (size_t i = 0; i < 3; i++)
        admission_overdue(&admission, &entries[i], 0);
    assert_string_equal(started, "0123");
    assert_string_equal(dropped, "0");
    assert_int_equal(admission.overdue, 2);
}

UNIT(a_call_whose_deadline_has_passed_is_not_started)
{
    begin(1, 4, 1);
    enter(1, 0, 100);
    admission_leave(&admission, &entries[0], 100);
    assert_string_equal(started, "0");
    assert_string_equal(refused, "1");
}

UNIT(clients_take_turns_and_a_flood_loses_its_last_place)
{
    begin(1, 4, 5);
    enter(5, 7, 0);
    assert_string_equal(refused, "4");
    for (size_t i = 0; i < 4; i++)
        leave((size_t)(started[i] - '0'));
    assert_string_equal(started, "01523");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_start_in_order_as_slots_come_free),
        cmocka_unit_test(a_full_queue_refuses_until_a_call_leaves_it),
        cmocka_unit_test(new_limits_apply_to_queued_calls),
        cmocka_unit_test(a_resumed_call_takes_a_slot_beyond_the_limit),
        cmocka_unit_test(overdue_calls_give_up_their_slots_and_the_oldest_is_dropped),
        cmocka_unit_test(a_call_whose_deadline_has_passed_is_not_started),
        cmocka_unit_test(clients_take_turns_and_a_flood_loses_its_last_place),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    end();
    return failures;
}
