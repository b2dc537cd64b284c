#include "tests/unit/unit.h"

#include "query/grep.h"
#include "json/json.h"

static void check(const char *json, const char *pattern, size_t context, const char *expected)
{
    struct query_result result = {0};
    struct buf scratch = {0};
    assert_true(grep_run(span_of(pattern), context, span_of(json), SPAN_NONE, &result));
    assert_span_is(js_text(buf_span(&result.json), &scratch), expected);
    assert_int_equal(result.hint.n > 0, expected[0] == '\0');
    buf_free(&scratch);
    query_result_free(&result);
}

UNIT(lines_are_numbered_and_runs_are_joined)
{
    const char *text = "\"a\\r\\nhit\\r\\nb\\nhit\\nc\\nd\\ne\\nHit \\u00e9\\n\"";
    check(text, "^hit$", 0, "2:hit\n4:hit");
    check(text, "(?i)hit", 1, "1-a\n2:hit\n3-b\n4:hit\n5-c\n--\n7-e\n8:Hit é");
    check(text, "t .$", 0, "8:Hit é");
    check(text, "^$", 3, "");
}

UNIT(a_structure_is_searched_by_path)
{
    const char *json =
        "{\"rows\": [{\"n\": 17, \"a b\": \"x\\ny17\"}, []], \"log\": [\"p\", \"q\"]}";
    check(json, "17", 0, "rows[0].n:1:17\nrows[0].\"a b\":2:y17");
    check(json, "^q", 1, "log[0]-1-p\nlog[1]:1:q");
    check(json, "^n$", 0, "rows[0].n:1:17");
    check("{}", "", 0, "");
}

UNIT(a_very_long_line_is_shown_as_windows)
{
    struct buf json = {0}, scratch = {0};
    struct query_result result = {0};
    buf_add_string(&json, "\"hit\\n");
    for (int i = 0; i < 50000; i++)
        buf_add_string(&json, i % 1000 == 500 ? "hit" : "é");
    buf_add_char(&json, '"');
    assert_true(grep_run(SPAN("hit"), 0, buf_span(&json), SPAN_NONE, &result));
    struct span text = js_text(buf_span(&result.json), &scratch);
    assert_int_equal(result.matched_lines, 2);
    assert_true(span_starts(text, "1:hit\n2:[offset 454] …ééé"));
    assert_true(span_contains(text, "ééé…\n2:[offset 1456] …ééé"));
    assert_true(span_ends(text, "é…\n2:[further matches in this line are not shown]"));
    assert_in_range(text.n, 2000, 2500);
    query_result_free(&result);
    buf_free(&json);
    buf_free(&scratch);
}

static void check_refused(struct span json, struct span pattern, size_t context, const char *start)
{
    struct query_result result = {0};
    assert_false(grep_run(pattern, context, json, SPAN_NONE, &result));
    query_error_describe(&result.json, &result.error);
    if (!span_starts(buf_span(&result.json), start))
        fail_msg("%s", buf_string(&result.json));
    query_result_free(&result);
}

UNIT(bad_and_costly_patterns_are_refused)
{
    struct buf lines = {0};
    buf_add_char(&lines, '"');
    for (int i = 0; i < 2000; i++)
        buf_add_string(&lines, "aaaaaaaaaaaaaaaa!\\n"); /* each is affordable by itself */
    buf_add_char(&lines, '"');
    struct span json = buf_span(&lines);
    check_refused(json, SPAN("é)"), 0, "syntax at position 2: unmatched");
    check_refused(json, SPAN("^(a+)+$"), 0, "limit at position 1: the pattern backtracks");
    check_refused(json, json, 0, "limit at position 1: the pattern is longer");
    check_refused(json, SPAN("a"), GREP_CONTEXT_MAX + 1, "limit at position 1: context");
    buf_free(&lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_numbered_and_runs_are_joined),
        cmocka_unit_test(a_structure_is_searched_by_path),
        cmocka_unit_test(a_very_long_line_is_shown_as_windows),
        cmocka_unit_test(bad_and_costly_patterns_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
