/* Flights, freshness and the startup queue, one story at a time. */
#include "base/memory.h"
#include "tests/unit/core/rig.h"

#define CONFIG                                                                                     \
    "[endpoint get_*]\nttl = 10s\nstale_while_revalidate = 10s\nstale_if_error = 1m\n"             \
    "timeout = 2s\n[endpoint set_a]\ninvalidates = get_a\n"

#define CALL(client, name) rig_call(rig, &(client), name, "{}", (struct call_options){0})

#define assert_got(client, expected_outcome, expected_data)                                        \
    do {                                                                                           \
        assert_int_equal((client).answers, 1);                                                     \
        assert_string_equal(outcome_name((client).outcome), expected_outcome);                     \
        assert_string_equal((client).data, expected_data);                                         \
    } while (0)

static void answer(struct rig *rig, size_t index, const char *text)
{
    fake_tool_text(&rig->upstream, index, text);
    rig_settle(rig);
}

static void fill(struct rig *rig, const char *name, const char *text)
{
    struct client_call a;
    CALL(a, name);
    answer(rig, 0, text);
    assert_got(a, "miss", text);
}

UNIT(a_flight_outlives_the_caller_that_started_it)
{
    struct rig *rig = rig_new(CONFIG);
    struct client_call a, b, c;
    CALL(a, "get_a");
    CALL(b, "get_a");
    rig_leave(&a);
    answer(rig, 0, "[1]");
    CALL(c, "get_a");
    assert_int_equal(a.answers, 0);
    assert_got(b, "joined", "[1]");
    assert_got(c, "hit", "[1]");
    assert_int_equal(rig->upstream.total, 1);
    rig_free(rig);
}

UNIT(an_answer_is_a_hit_while_it_is_being_written)
{
    struct rig *rig = rig_new(CONFIG);
    struct client_call a, b;
    CALL(a, "get_a");
    fake_tool_text(&rig->upstream, 0, "[1]");
    fake_run_job();
    CALL(b, "get_a");
    assert_got(a, "miss", "[1]");
    assert_got(b, "hit", "[1]");
    rig_free(rig);
}

UNIT(an_entry_is_fresh_then_stale_then_only_for_failures)
{
    struct rig *rig = rig_new(CONFIG);
    struct client_call a;
    fill(rig, "get_a", "[1]");
    fake_advance(9999);
    CALL(a, "get_a");
    assert_got(a, "hit", "[1]");

    fake_advance(1);
    CALL(a, "get_a");
    assert_got(a, "stale", "[1]");
    answer(rig, 0, "[2]");

    fake_advance(20000);
    CALL(a, "get_a");
    assert_int_equal(a.answers, 0);
    fake_failure(&rig->upstream, 0, 503);
    rig_settle(rig);
    assert_got(a, "stale", "[2]");

    fake_advance(50000);
    CALL(a, "get_a");
    fake_failure(&rig->upstream, 0, 503);
    rig_settle(rig);
    assert_int_equal(a.code, 503);
    rig_free(rig);
}

UNIT(an_answer_that_comes_after_the_timeout_is_stored)
{
    struct rig *rig = rig_new(CONFIG);
    struct client_call a;
    CALL(a, "get_a");
    fake_advance(1999);
    assert_int_equal(a.answers, 0);
    fake_advance(1);
    assert_int_equal(a.code, 504);
    answer(rig, 0, "[1]");
    CALL(a, "get_a");
    assert_got(a, "hit", "[1]");
    rig_free(rig);
}

UNIT(a_joiner_has_its_own_deadline)
{
    struct rig *rig = rig_new(CONFIG);
    struct client_call first, second;
    CALL(first, "get_a");
    fake_advance(1900);
    CALL(second, "get_a");
    fake_advance(1999);
    assert_int_equal(first.code, 504);
    assert_int_equal(second.answers, 0);
    answer(rig, 0, "[1]");
    assert_got(second, "joined", "[1]");
    rig_free(rig);
}

UNIT(a_retry_joins_the_overdue_call_until_that_seems_to_hang)
{
    struct rig *rig = rig_new(CONFIG);
    struct client_call a;
    for (int i = 0; i < 5; i++) {
        CALL(a, "get_a");
        fake_advance(2000);
        assert_int_equal(a.code, 504);
    }
    assert_int_equal(rig->upstream.total, 1);
    CALL(a, "get_a");
    fake_advance(2000);
    assert_int_equal(rig->upstream.total, 2);
    CALL(a, "get_a");
    answer(rig, 1, "[1]");
    assert_got(a, "joined", "[1]");
    rig_free(rig);
}

UNIT(progress_extends_the_timeout_up_to_ten_times)
{
    struct rig *rig = rig_new(CONFIG);
    struct client_call a;
    CALL(a, "get_a");
    const struct upstream_call *sent = rig->upstream.calls[0];
    for (int second = 1; second < 20; second++) {
        fake_advance(1000);
        sent->listener->on_notification(sent->context, SPAN("\"notifications/progress\""),
                                        SPAN("{}"));
    }
    assert_int_equal(a.answers, 0);
    fake_advance(1000);
    assert_int_equal(a.code, 504);
    rig_free(rig);
}

UNIT(a_read_from_before_a_write_is_neither_joined_nor_stored)
{
    struct rig *rig = rig_new(CONFIG);
    struct client_call before, write, after, later;
    CALL(before, "get_a");
    CALL(write, "set_a");
    answer(rig, 1, "[0]");
    CALL(after, "get_a");
    answer(rig, 1, "[2]");
    answer(rig, 0, "[1]");
    CALL(later, "get_a");
    assert_got(before, "miss", "[1]");
    assert_got(after, "miss", "[2]");
    assert_got(later, "hit", "[2]");
    rig_free(rig);
}

UNIT(calls_wait_for_the_tool_list_within_bounds)
{
    struct rig *rig = rig_start("[upstream]\nmax_concurrent = 1\nmax_queued = 1\n" CONFIG);
    struct client_call late, patient, surplus;
    CALL(late, "get_a");
    fake_advance(1500);
    CALL(patient, "get_a");
    CALL(surplus, "get_a");
    assert_int_equal(surplus.code, 503);
    fake_advance(600);
    assert_int_equal(late.code, 504);
    rig_list_tools(rig);
    answer(rig, 0, "[1]");
    assert_got(patient, "miss", "[1]");
    rig_free(rig);
}

UNIT(lists_are_merged_and_cached_like_tool_calls)
{
    struct rig *rig = rig_new(CONFIG);
    struct client_call a, b;
    const char *result = "{\"prompts\":[],\"ttlMs\":500,\"cacheScope\":\"public\"}";
    CALL(a, "prompts/list");
    CALL(b, "prompts/list");
    fake_result(&rig->upstream, 0, result);
    rig_settle(rig);
    assert_got(b, "joined", result);
    fake_advance(499);
    CALL(a, "prompts/list");
    assert_got(a, "hit", result);
    fake_advance(1);
    CALL(a, "prompts/list");
    assert_int_equal(rig->upstream.count, 1);
    rig_leave(&a);
    assert_int_equal(rig->upstream.cancelled, 1);
    rig_free(rig);
}

UNIT(a_call_that_starts_again_gives_back_its_large_arguments)
{
    struct rig *rig = rig_new(CONFIG);
    char *arguments = xformat("{\"text\":\"%*s\"}", 1 << 20, "");
    size_t before = memory_used();
    struct client_call a = {
        .call.request = {ORIGIN_REST, .name = SPAN("set_a"), .arguments = span_of(arguments)}};
    rig_start_call(rig, &a);
    rig_settle(rig);
    fake_error(&rig->upstream, 0, RPC_HEADER_MISMATCH);
    rig_settle(rig);
    rig_list_tools(rig);
    answer(rig, 0, "[1]");
    assert_got(a, "bypass", "[1]");
    assert_int_equal(rig->upstream.total, 2);
    assert_true(memory_used() < before + (1 << 19));
    free(arguments);
    rig_free(rig);
}

UNIT(those_who_have_to_ask_alone_keep_to_their_upstream_rate)
{
    struct rig *rig = rig_new(CONFIG);
    const struct client_config config = {.upstream_rate = "2/h"};
    struct client limited = {"limited", 1, &config, .rates[LIMIT_UPSTREAM_CALLS] = {2, 3600000000}};
    struct client_call callers[10];
    for (size_t i = 0; i < COUNT(callers); i++) {
        callers[i] = (struct client_call){
            .call.request = {ORIGIN_REST, .client = &limited, .name = SPAN("get_a")}};
        rig_start_call(rig, &callers[i]);
    }
    fake_ask_for_input(&rig->upstream, 0);
    assert_int_equal(rig->upstream.total, 2);
    assert_int_equal(limited.limited, 8);
    answer(rig, 0, "[1]");
    answer(rig, 0, "[2]");
    assert_got(callers[0], "miss", "[1]");
    assert_got(callers[1], "miss", "[2]");
    assert_int_equal(callers[9].code, 429);
    rig_free(rig);
}

UNIT(a_caller_does_not_wait_long_for_what_a_stale_answer_can_stand_in_for)
{
    struct rig *rig = rig_new("[endpoint get_a]\nttl = 1s\nstale_if_error = 1m\ntimeout = 10m\n");
    struct client_call a, write;
    fill(rig, "get_a", "[1]");
    fake_advance(1000);
    CALL(a, "get_a");
    fake_advance(3000);
    rig_settle(rig);
    assert_got(a, "stale", "[1]");
    fake_advance(2000);
    answer(rig, 0, "[2]");
    CALL(a, "get_a");
    assert_got(a, "hit", "[2]");

    fake_advance(1000); /* that answer took five seconds */
    CALL(a, "get_a");
    fake_advance(19999);
    assert_int_equal(a.answers, 0);
    CALL(write, "set_a"); /* now there is no stale answer, so it waits on */
    answer(rig, 1, "[0]");
    fake_advance(60000);
    answer(rig, 1, "[3]");
    assert_got(a, "miss", "[3]");
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flight_outlives_the_caller_that_started_it),
        cmocka_unit_test(an_answer_is_a_hit_while_it_is_being_written),
        cmocka_unit_test(an_entry_is_fresh_then_stale_then_only_for_failures),
        cmocka_unit_test(an_answer_that_comes_after_the_timeout_is_stored),
        cmocka_unit_test(a_joiner_has_its_own_deadline),
        cmocka_unit_test(a_retry_joins_the_overdue_call_until_that_seems_to_hang),
        cmocka_unit_test(progress_extends_the_timeout_up_to_ten_times),
        cmocka_unit_test(a_read_from_before_a_write_is_neither_joined_nor_stored),
        cmocka_unit_test(calls_wait_for_the_tool_list_within_bounds),
        cmocka_unit_test(lists_are_merged_and_cached_like_tool_calls),
        cmocka_unit_test(a_call_that_starts_again_gives_back_its_large_arguments),
        cmocka_unit_test(those_who_have_to_ask_alone_keep_to_their_upstream_rate),
        cmocka_unit_test(a_caller_does_not_wait_long_for_what_a_stale_answer_can_stand_in_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
