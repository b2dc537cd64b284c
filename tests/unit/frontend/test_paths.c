/* Which path leads where. */
#include "tests/unit/config/load.h"

#include "proxy/frontend/paths.h"

#define CONFIG                                                                                     \
    "[server]\nbase_path = /chain\n[endpoint height]\npath = /old/height\npath = /tip\n"           \
    "[page graph]\nendpoint = clusters\nhtml = content\n"

static void assert_gives(void (*convert)(struct buf *, struct span), struct span text,
                         struct span expected)
{
    struct buf out = {0};
    convert(&out, text);
    if (!span_equal(buf_span(&out), expected))
        fail_msg("%.*s gives %.*s", SPAN_ARG(text), SPAN_ARG(buf_span(&out)));
    buf_free(&out);
}

UNIT(decoding_reads_only_its_span_and_keeps_a_stray_percent_sign)
{
    assert_gives(url_decode, SPAN("a%2fb+%00%C3%a9"), SPAN("a/b+\0é"));
    assert_gives(url_decode, SPAN("%%41%4g%4"), SPAN("%A%4g%4"));
    assert_gives(url_decode, (struct span){"%41", 2}, SPAN("%4"));
    assert_gives(url_decode, (struct span){"%41", 0}, SPAN(""));
    assert_gives(url_decode_query, SPAN("+a%2B++%+"), SPAN(" a+  % "));
    assert_gives(url_encode, SPAN("a-._~ /?%\0é"), SPAN("a-._~%20%2F%3F%25%00%C3%A9"));
    assert_gives(url_encode, (struct span){"a", 0}, SPAN(""));
}

UNIT(our_own_routes_match_whole_paths)
{
    assert_int_equal(route_of(SPAN("/mcp")), ROUTE_MCP);
    assert_int_equal(route_of(SPAN("/status/")), ROUTE_STATUS);
    for (char *const *path = WORDS("", "/", "/mcp2", "/MCP", "/tools/status"); *path; path++)
        assert_int_equal(route_of(span_of(*path)), ROUTE_ENDPOINT);
}

UNIT(the_path_that_is_written_for_a_tool_calls_that_tool)
{
    static const char *const cases[][2] = {
        {"height", "/height"}, {"status", "/tools/status"}, {"graph", "/tools/graph"},
        {"tip", "/tools/tip"}, {"a b/%", "/a%20b%2F%25"},   {"old/height", "/tools/old%2Fheight"},
    };
    struct config *config = LOAD(CONFIG);
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct buf path = {0}, name = {0};
        route_write_path(&path, config, span_of(cases[i][0]));
        assert_span_is(buf_span(&path), cases[i][1]);
        route_read_endpoint(&name, config, buf_span(&path));
        assert_span_is(buf_span(&name), cases[i][0]);
        buf_free(&path);
        buf_free(&name);
    }
    assert_non_null(route_find_page(config, SPAN("/gr%61ph/")));
    config_free(config);
}

UNIT(the_base_path_is_taken_off_only_as_a_whole_segment)
{
    struct config *config = LOAD(CONFIG);
    assert_span_is(route_without_base(config, SPAN("/chain/mcp")), "/mcp");
    assert_span_is(route_without_base(config, SPAN("/chain")), "/chain");
    assert_span_is(route_without_base(config, SPAN("/chained/mcp")), "/chained/mcp");
    config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoding_reads_only_its_span_and_keeps_a_stray_percent_sign),
        cmocka_unit_test(our_own_routes_match_whole_paths),
        cmocka_unit_test(the_path_that_is_written_for_a_tool_calls_that_tool),
        cmocka_unit_test(the_base_path_is_taken_off_only_as_a_whole_segment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
