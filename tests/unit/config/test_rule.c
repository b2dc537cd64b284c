#include "tests/unit/config/load.h"

static void assert_rule_is(const struct config *config, const char *endpoint, bool writes,
                           const char *expected)
{
    struct rule rule;
    struct buf text = {0};
    rule_resolve(&rule, config, endpoint, writes);
    rule_describe(&text, &rule);
    assert_span_is(buf_span(&text), expected);
    buf_free(&text);
    rule_free(&rule);
}

static bool has_ttl_from_star(const struct config *config, const char *endpoint)
{
    struct rule rule;
    rule_resolve(&rule, config, endpoint, false);
    bool from_star = rule.ttl_from_star;
    rule_free(&rule);
    return from_star;
}

UNIT(a_name_beats_a_glob_then_the_longer_then_the_later)
{
    struct config *c = LOAD("[endpoint get_box]\nttl = 1s\n"
                            "[endpoint get_b*]\nttl = 2s\nhide = on\n"
                            "[endpoint get_*]\nttl = 3s\nmax_tokens = 9\n"
                            "[endpoint *_box, x]\nttl = 4s\nmax_tokens = 8\nnormalize = wrap\n"
                            "[endpoint *]\nttl = 5s\ntimeout = 90s\n");
    assert_rule_is(c, "get_box", false,
                   "ttl 1s, timeout 90s, normalize wrap, max_tokens 8, hide on");
    assert_rule_is(c, "get_block", false, "ttl 2s, timeout 90s, max_tokens 9, hide on");
    assert_rule_is(c, "x", false, "ttl 4s, timeout 90s, normalize wrap, max_tokens 8");
    assert_rule_is(c, "GET_BOX", false, "ttl 5s, timeout 90s");
    assert_true(rule_any_budget(c));
    config_free(c);
}

UNIT(repeating_keys_add_up_and_hold_each_item_once)
{
    struct config *c = LOAD("[endpoint *]\nkey_ignore = a, b\nerror_match = \"x\" #$\n"
                            "[endpoint e]\nkey_ignore = b\nkey_ignore = c\npath = /p /q");
    assert_rule_is(c, "e", false, "key_ignore a b c, error_match \"x\" #$, path /p /q");
    assert_string_equal(rule_endpoint_at(c, SPAN("/q")), "e");
    assert_null(rule_endpoint_at(c, SPAN("/q/")));
    assert_false(rule_any_budget(c));
    config_free(c);
}

UNIT(no_glob_caches_a_tool_that_writes)
{
    struct config *c = LOAD("[endpoint *]\nttl = 1m\nnot_found_ttl = 1s\nstale_if_error = 1h\n"
                            "timeout = 1s\n[endpoint other* named]\nttl = 2m");
    assert_rule_is(c, "other", true, "timeout 1s");
    assert_rule_is(c, "named", true, "ttl 2m, stale_if_error 1h, not_found_ttl 1s, timeout 1s");
    config_free(c);
}

UNIT(the_ttl_flag_is_a_last_star_section)
{
    struct config *c = LOAD("[endpoint *]\nttl = 1s\n[endpoint a*]\nttl = 2s", .flags.ttl = "1d");
    assert_rule_is(c, "a", false, "ttl 2s");
    assert_rule_is(c, "get", false, "ttl 1d");
    assert_false(has_ttl_from_star(c, "a"));
    assert_true(has_ttl_from_star(c, "get"));
    config_free(c);
}

UNIT(no_cache_ends_every_lifetime)
{
    struct config *c = LOAD("[endpoint a]\nttl = 1s\nnot_found_ttl = 1s\nstale_if_error = 1s\n"
                            "stale_while_revalidate = 1s\nhide = on",
                            .flags.no_cache = true);
    assert_rule_is(c, "a", false, "hide on");
    config_free(c);
}

static void note_name(void *context, const char *name, unsigned line)
{
    buf_printf(context, "%s@%u ", name, line);
}

UNIT(names_are_visited_with_their_lines)
{
    struct config *c = LOAD("\n[endpoint a b[12]]\n[endpoint 'c d']", .flags.ttl = "1s");
    struct buf seen = {0};
    rule_each_name(c, note_name, &seen);
    assert_span_is(buf_span(&seen), "a@2 b[12]@2 c d@3 *@0 ");
    assert_true(rule_name_matches("b[12]", "b2"));
    assert_false(rule_name_matches("b[12]", "b3"));
    buf_free(&seen);
    config_free(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_beats_a_glob_then_the_longer_then_the_later),
        cmocka_unit_test(repeating_keys_add_up_and_hold_each_item_once),
        cmocka_unit_test(no_glob_caches_a_tool_that_writes),
        cmocka_unit_test(the_ttl_flag_is_a_last_star_section),
        cmocka_unit_test(no_cache_ends_every_lifetime),
        cmocka_unit_test(names_are_visited_with_their_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
