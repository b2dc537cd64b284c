/* keep_warm: which entries are refreshed, when, and when that stops. */
#include "tests/unit/core/rig.h"

#define WARM "[endpoint get_a]\nkeep_warm = 1\n"
#define WATCHED "[watch tip]\nendpoint = get_b\nevery = 5s\n" WARM "ttl = 1h\ninvalidate_on = tip\n"

static void answer(struct rig *rig, const char *asked, const char *text)
{
    assert_int_equal(rig->upstream.count, 1);
    assert_non_null(strstr(rig->upstream.calls[0]->params, asked));
    fake_tool_text(&rig->upstream, 0, text);
    rig_settle(rig);
}

static enum outcome ask(struct rig *rig, const char *arguments)
{
    struct client_call client;
    rig_call(rig, &client, "get_a", arguments, (struct call_options){0});
    if (client.is_waiting)
        answer(rig, arguments, "[1]");
    return client.outcome;
}

UNIT(the_most_wanted_entry_is_refreshed_after_each_block_until_nobody_asks)
{
    struct rig *rig = rig_new(WATCHED);
    fake_advance(0);
    answer(rig, "get_b", "1");
    ask(rig, "{\"id\":\"rare\"}");
    for (int i = 0; i < 3; i++)
        ask(rig, "{\"id\":\"popular\"}");

    fake_advance(5000);
    answer(rig, "get_b", "2");
    fake_advance(100);
    answer(rig, "popular", "[2]");
    assert_int_equal(ask(rig, "{\"id\":\"popular\"}"), OUTCOME_HIT);

    unsigned refreshes = 0;
    for (char block[] = "3"; block[0] <= '9'; block[0]++) {
        fake_advance(4900);
        answer(rig, "get_b", block);
        fake_advance(100);
        refreshes += rig->upstream.count;
        if (rig->upstream.count > 0)
            answer(rig, "popular", "[3]");
    }
    assert_int_equal(refreshes, 2);
    rig_free(rig);
}

UNIT(an_entry_is_refreshed_shortly_before_its_ttl_ends_but_yields_to_callers)
{
    struct rig *rig = rig_new("[upstream]\nmax_concurrent = 1\n" WARM "ttl = 100s\n");
    struct client_call other;
    ask(rig, "{}");
    fake_advance(89000);
    assert_int_equal(rig->upstream.count, 0);
    rig_call(rig, &other, "get_b", "{}", (struct call_options){0});
    fake_advance(5000);
    answer(rig, "get_b", "1");
    fake_advance(100);
    answer(rig, "get_a", "[2]");
    fake_advance(50000);
    assert_int_equal(ask(rig, "{}"), OUTCOME_HIT);
    rig_free(rig);
}

UNIT(a_tool_that_writes_is_never_run)
{
    struct rig *rig = rig_new(WARM "ttl = 10s\nwrites = on\ninvalidates = get_b\n");
    ask(rig, "{}");
    fake_advance(60000);
    assert_int_equal(rig->upstream.total, 1);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_most_wanted_entry_is_refreshed_after_each_block_until_nobody_asks),
        cmocka_unit_test(an_entry_is_refreshed_shortly_before_its_ttl_ends_but_yields_to_callers),
        cmocka_unit_test(a_tool_that_writes_is_never_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
