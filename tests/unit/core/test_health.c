/* The health check: which poll confirms which answer, and how long that is waited for. */
#include "tests/unit/core/rig.h"

#define CONFIG                                                                                     \
    "[watch tip]\nendpoint = get_b\nevery = 1m\nhealth = on\n[endpoint get_a]\nttl = 1h\n"

#define CALL(client, arguments)                                                                    \
    rig_call(rig, &(client), "get_a", arguments, (struct call_options){0})

/* Answers the oldest upstream call to this tool. */
static void answer(struct rig *rig, const char *name, const char *text)
{
    size_t i = 0;
    while (i < rig->upstream.count && strstr(rig->upstream.calls[i]->params, name) == NULL)
        i++;
    assert_true(i < rig->upstream.count);
    fake_tool_text(&rig->upstream, i, text);
    rig_settle(rig);
    fake_advance(1);
}

static struct rig *healthy_rig(void)
{
    struct rig *rig = rig_new(CONFIG);
    fake_advance(0);
    answer(rig, "get_b", "7");
    return rig;
}

UNIT(a_poll_that_began_before_the_answer_does_not_confirm_it)
{
    struct rig *rig = healthy_rig();
    struct client_call first, second, third;
    CALL(first, "{\"n\":1}");
    CALL(second, "{\"n\":2}");
    CALL(third, "{\"n\":3}");
    answer(rig, "get_a", "[1]");
    answer(rig, "get_a", "[2]");
    answer(rig, "get_a", "[3]");
    assert_int_equal(rig->upstream.count, 1);
    answer(rig, "get_b", "7");
    assert_true(first.answers == 1 && second.answers == 0);
    answer(rig, "get_b", "7");
    assert_true(second.answers == 1 && third.answers == 1 && !third.is_suspect);
    assert_int_equal(rig->upstream.count, 0);
    rig_free(rig);
}

UNIT(a_failure_while_the_call_ran_counts_after_a_recovery)
{
    struct rig *rig = healthy_rig();
    struct client_call a;
    fake_advance(59000);
    CALL(a, "{}");
    fake_advance(1000);
    answer(rig, "get_b", "Error: down");
    struct client_call later;
    CALL(later, "{\"n\":2}");
    fake_advance(0);
    answer(rig, "get_b", "7");
    answer(rig, "get_a", "[700]");
    assert_true(a.is_suspect);
    answer(rig, "get_a", "[2005]");
    answer(rig, "get_b", "7");
    assert_true(later.answers == 1 && !later.is_suspect);
    rig_free(rig);
}

UNIT(the_wait_for_a_poll_has_a_bound)
{
    struct rig *rig = healthy_rig();
    struct client_call a;
    CALL(a, "{}");
    answer(rig, "get_a", "[1]");
    fake_advance(4998);
    assert_int_equal(a.answers, 0);
    fake_advance(1);
    rig_settle(rig);
    assert_true(a.is_suspect);
    CALL(a, "{}");
    assert_int_equal(a.answers, 0);
    rig_leave(&a);
    rig_free(rig);
}

UNIT(a_write_is_answered_once_its_invalidation_is_committed)
{
    struct rig *rig = rig_new("");
    struct client_call write;
    rig_call(rig, &write, "set_a", "{}", (struct call_options){0});
    fake_tool_text(&rig->upstream, 0, "[1]");
    while (fake_run_job())
        continue;
    assert_int_equal(write.answers, 0);
    rig_commit(rig);
    assert_int_equal(write.answers, 1);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_poll_that_began_before_the_answer_does_not_confirm_it),
        cmocka_unit_test(a_failure_while_the_call_ran_counts_after_a_recovery),
        cmocka_unit_test(the_wait_for_a_poll_has_a_bound),
        cmocka_unit_test(a_write_is_answered_once_its_invalidation_is_committed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
