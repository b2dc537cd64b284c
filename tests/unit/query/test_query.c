#include "tests/unit/unit.h"

#include <inttypes.h>

#include "query/query.h"
#include "json/json.h"

static const char shop[] =
    "{\"name\": \"Caf\\u00e9\", \"floor\": 2, \"open\": true, \"closed\": null, \"a b\": 1,"
    " \"tags\": [\"x\", \"y\", \"z\"], \"grid\": [[1, 2], [3, [4]], 5],"
    " \"items\": [{\"id\": 1, \"kind\": \"tea\", \"price\": 2.50, \"since\": \"2024-03-01\"},"
    "             {\"id\": 2, \"kind\": \"cake\", \"price\": 4, \"note\": {\"by\": \"Al\"}},"
    "             {\"id\": 3, \"kind\": \"tea\", \"price\": 1e0, \"since\": \"2023-12-31\"}]}";

struct example {
    const char *query, *expected;
};

static struct query_result run(const char *text, const char *json)
{
    struct query_result result = {0};
    struct js_scan scan = js_parse(span_of(json), JS_STRICT, NULL);
    assert_int_equal(scan.error, JS_OK);
    struct query *query = query_new(span_of(text), &result.error);
    if (query != NULL)
        query_run(query, scan.value, &result);
    query_free(query);
    return result;
}

/* An error is expected as the start of its description. */
static void check(const char *json, const char *query, const char *expected)
{
    struct query_result result = run(query, json);
    bool failed = result.error.kind != QUERY_OK;
    if (failed)
        query_error_describe(&result.json, &result.error);
    struct span got = buf_span(&result.json);
    if (failed ? !span_starts(got, expected) : !span_is(got, expected))
        fail_msg("%.200s\n     got: %.300s\nexpected: %s", query, buf_string(&result.json),
                 expected);
    query_result_free(&result);
}

#define CHECK_ALL(json, examples)                                                                  \
    for (size_t i_ = 0; i_ < COUNT(examples); i_++)                                                \
    check(json, (examples)[i_].query, (examples)[i_].expected)

UNIT(from_json_reads_json_and_json_lines_exactly)
{
    static const struct example examples[] = {
        {"from_json(one).n", "[1.50,9223372036854775808]"},
        {"sum(from_json(one).n)", "9223372036854775809.5"},
        {"from_json(lines)", "[{\"a\":1},[2],\"x\"]"},
        {"from_json('7')", "7"},
        {"from_json('1 2')", "invalid-value at position 1: from_json() needs JSON or JSON Lines"},
        {"from_json('')", "invalid-value"},
        {"from_json(torn)", "invalid-value"},
        {"from_json(`1`)", "invalid-type"},
    };
    CHECK_ALL("{\"one\":\"{\\n \\\"n\\\": [1.50, 9223372036854775808]}\\n\",\"torn\":\"[1]\\n[2\","
              "\"lines\":\"\\ufeff{\\\"a\\\": 1}\\r\\n\\r\\n[2]\\r\\n\\\"x\\\"\\r\\n\"}",
              examples);
}

UNIT(paths_and_projections)
{
    static const struct example examples[] = {
        {"name", "\"Caf\\u00e9\""},
        {"\"a b\"", "1"},
        {"items[1].note", "{\"by\":\"Al\"}"},
        {"items[-1].id", "3"},
        {"[items[3], items[-4], tags[99999999999999999999]]", "[null,null,null]"},
        {"items[*].note.by", "[\"Al\"]"},
        {"items[1].*.by", "[\"Al\"]"},
        {"grid[]", "[1,2,3,[4],5]"},
        {"grid[][]", "[1,2,3,4,5]"},
        {"grid[*][0]", "[1,3]"},
        {"grid[*] | [0]", "[1,2]"},
        {"[tags[1:], tags[::-2], tags[-9:1], tags[2:1]]",
         "[[\"y\",\"z\"],[\"z\",\"x\"],[\"x\"],[]]"},
        {"[name[1:], name[::-1], name[::3]]", "[\"afé\",\"éfaC\",\"Cé\"]"},
        {"items[?kind == 'tea' && price > `2`].id", "[1]"},
        {"items[?id > $.floor].id", "[3]"},
        {"items[?!note.by].id", "[1,3]"},
        {"items[?since >= '2024'].id", "[1]"},
        {"items[0].{n: id, k: kind, n: price}", "{\"n\":2.50,\"k\":\"tea\"}"},
        {"[closed.[a], closed | [a]]", "[null,[null]]"},
        {"[closed || floor, open && tags[0], open ? 'y' : 'n']", "[2,\"x\",\"y\"]"},
        {"let $f = floor in items[*].[let $f = $f * id in $f][]", "[2,4,6]"},
        {"name == 'Café' && items[1].note == {by: 'Al'}", "true"},
    };
    CHECK_ALL(shop, examples);
    check("{\"k\": 1, \"\\u006b\": 2}", "[k, @ == `{\"k\": 2.0}`]", "[2,true]");
}

UNIT(functions)
{
    static const struct example examples[] = {
        {"[length(name), length(tags), length(items[0])]", "[4,3,4]"},
        {"[sum(items[*].price), avg(items[*].price), avg(`[]`)]", "[7.5,2.5,null]"},
        {"[max(items[*].price), min_by(items, &price).id, max(tags)]", "[4,3,\"z\"]"},
        {"sort_by(items, &kind)[*].id", "[2,1,3]"},
        {"map(&note.by, items)", "[null,\"Al\",null]"},
        {"items(group_by(items, &kind))[*].[[0], length([1])]", "[[\"tea\",2],[\"cake\",1]]"},
        {"keys(group_by(items, &since))", "[\"2024-03-01\",\"2023-12-31\"]"},
        {"from_items(zip(tags, items[:2].id))", "{\"x\":1,\"y\":2}"},
        {"merge({b: floor, a: floor}, {b: open})", "{\"b\":true,\"a\":2}"},
        {"[values(items[1].note), to_array(floor), reverse(tags)[0]]", "[[\"Al\"],[2],\"z\"]"},
        {"[contains(tags, 'y'), contains(name, 'é'), contains(name, `1`)]", "[true,true,false]"},
        {"[starts_with(name, 'Ca'), ends_with(name, 'Ca')]", "[true,false]"},
        {"[upper(name), lower('ÀB')]", "[\"CAFÉ\",\"àb\"]"},
        {"[find_first('éaéa', 'a'), find_last('éaéa', 'a'), find_last('aaa', 'aa')]", "[1,3,1]"},
        {"[pad_left(name, `6`, 'é'), pad_right('', `1`)]", "[\"ééCafé\",\" \"]"},
        {"[replace('a.b.', '.', '-'), replace('ab', '', '-')]", "[\"a-b-\",\"-a-b-\"]"},
        {"[split('a,,b', ','), split(name, '', `1`)]", "[[\"a\",\"\",\"b\"],[\"C\",\"afé\"]]"},
        {"[trim(' a\n'), trim_left('éaé', 'é'), trim_right('éaé', 'é')]", "[\"a\",\"aé\",\"éa\"]"},
        {"join('/', [to_string(grid), type(closed)])", "\"[[1,2],[3,[4]],5]/null\""},
        {"[to_number('1.50'), to_number('0x1'), not_null(closed, floor)]", "[1.50,null,2]"},
    };
    CHECK_ALL(shop, examples);
}

UNIT(numbers_are_exact)
{
    static const struct example examples[] = {
        {"sum(@)", "18446744073709551614.3"},
        {"`[1.50, 1E+2, -0.0, 1e400]`[*]", "[1.50,1E+2,-0.0,1e400]"},
        {"[0] * [0]", "85070591730234615847396907784232501249"},
        {"[2] + [3] == `0.3`", "true"},
        {"[0] - `9223372036854775806` - `1`", "0"},
        {"`9007199254740993` > `9007199254740992`", "true"},
        {"[`100` == `1e2`, `0.01` == `10E-3`, `-0` == `0e5`]", "[true,true,true]"},
        {"sort(`[1e999999, 0.5, -1e-9, -2, 1e-999999, 0]`)", "[-2,-1e-9,0,1e-999999,0.5,1e999999]"},
        {"sort(`[10000000000000000002, 1e401, 1.0, 10000000000000000001, 9e399, 1, -1e401]`)",
         "[-1e401,1.0,1,10000000000000000001,10000000000000000002,9e399,1e401]"},
        {"`1e30` + `1e-3`", "1000000000000000000000000000000.001"},
        {"[`1` / `1024`, `1e-30` / `4e-20`]", "[0.0009765625,0.000000000025]"},
        {"[`2` / `3`, `-200` / `3`]", "[0.6666666666666666,-66.6666666666666666]"},
        {"[`1` / `3000`, `1` / `11`]", "[0.0003333333333333333,0.0909090909090909]"},
        {"[`-7` // `2`, `-7` % `2`, `7.5` % `2`]", "[-4,1,1.5]"},
        {"[floor(`-1.5`), ceil(`-0.5`), ceil(`1e-9`), abs(`-2.50`), -`0`]", "[-2,0,1,2.50,0]"},
    };
    CHECK_ALL("[9223372036854775807, 9223372036854775807, 0.1, 0.2]", examples);
}

static void add_thousandths(struct buf *out, int64_t n, const char *after)
{
    buf_printf(out, "%s%" PRId64 ".%03d%s", n < 0 ? "-" : "", imaxabs(n) / 1000,
               (int)(imaxabs(n) % 1000), after);
}

UNIT(decimals_agree_with_integers)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        int64_t a = (int64_t)random_below(&seed, 2000000) - 1000000;
        int64_t b = (int64_t)random_below(&seed, 4000) - 2000;
        struct buf json = {0};
        buf_add_char(&json, '[');
        add_thousandths(&json, a, ",");
        buf_printf(&json, "%" PRId64 "e-3,", b);
        add_thousandths(&json, a + b, ",");
        buf_printf(&json, "%" PRId64 "e-6,%s]", a * b, a < b ? "true" : "false");
        check(buf_string(&json),
              "[0] + [1] == [2] && [2] - [1] == [0] && sum([:2]) == [2] && [0] * [1] == [3] && "
              "([0] < [1]) == [4] && ([1] == `0` || [3] / [1] == [0] && "
              "[0] // [1] * [1] + [0] % [1] == [0])",
              "true");
        buf_free(&json);
    }
}

UNIT(errors_give_kind_and_position)
{
    static const struct example examples[] = {
        {"", "syntax at position 1: expected an expression, but the query ends"},
        {"items[?price > 2]", "syntax at position 16: expected an expression, but found 2 (a "
                              "number goes in backticks"},
        {"items[?id = `1`]", "syntax at position 11: expected \"]\", but found = (compare with"},
        {"'é' 'é'", "syntax at position 5"},
        {"a.'b", "syntax at position 3: this ' is never closed"},
        {"a == `tea`", "syntax at position 6: backticks must hold JSON"},
        {"'\xff'", "syntax at position 2: the query is not UTF-8"},
        {"&a", "syntax at position 1"},
        {"tags | count(@)", "unknown-function at position 8: there is no count(); known: abs"},
        {"a || length()", "invalid-arity at position 6: length() takes 1 argument, but got 0"},
        {"[let $a = a in $a, $a]", "undefined-variable at position 20"},
        {"[sum(tags)]", "invalid-type at position 2: sum() takes numbers, but element 0 is a str"},
        {"length(floor)", "invalid-type at position 1: argument 1 of length() must be a string or"},
        {"type(&a)", "invalid-type at position 1: argument 1 of type() must be a value"},
        {"[sort_by(items, &since)]", "invalid-type at position 2"},
        {"floor + name", "invalid-type at position 7: + takes numbers, but got a string"},
        {"floor / `0`", "invalid-value at position 7: division by zero"},
        {"tags[::0]", "invalid-value at position 5"},
        {"split(name, 'a', `-1`)", "invalid-value at position 1"},
    };
    CHECK_ALL(shop, examples);
}

static void check_hint(const char *json, const char *query, const char *expected)
{
    struct query_result result = run(query, json);
    assert_span_is(buf_span(&result.hint), expected);
    query_result_free(&result);
}

UNIT(hints_name_what_exists)
{
    check_hint(shop, "sum(items[*].cost)",
               "No member cost at position 14: the value there is an object with \"id\", \"kind\", "
               "\"price\", \"since\", \"note\".");
    check_hint("{\"a\": []}", "sum(data.a)",
               "No member data at position 5: the value there is an object with \"a\".");
    check_hint("[{\"a\": 1}]", "a",
               "No member a at position 1: the value there is an array of 1 (try [*].a), whose "
               "elements have \"a\".");
    check_hint("{\"a\": 1}", "[*].a",
               "Nothing for [*] at position 1: the value there is an object with \"a\".");
    check_hint("[1, 2]", "[2]",
               "Nothing for the index at position 1: the value there is an array of 2.");
    check_hint("[{\"a\": \"b\"}]", "[?a == \"b\"]",
               "No member \"b\" at position 8: the value there is an object with \"a\". A string "
               "goes in single quotes.");
    check_hint("[\"7\"]", "[?@ > `5`]",
               "> at position 5 compares a string with a number; write a number as `1`, or "
               "convert a string with to_number().");
    check_hint(shop, "[items[*].note.by, closed, items[?id > `9`]]", "");
}

static char *repeat(const char *before, const char *part, size_t times, const char *after)
{
    struct buf text = {0};
    buf_add_string(&text, before);
    for (size_t i = 0; i < times; i++)
        buf_add_string(&text, part);
    buf_add_string(&text, after);
    return buf_take(&text);
}

UNIT(a_hint_for_a_wide_object_begins_with_like_names)
{
    struct buf json = {0};
    for (int i = 0; i < 500; i++)
        buf_printf(&json, "%c\"m%d\":0", i == 0 ? '{' : ',', i);
    buf_add_string(&json, ",\"Total\":1}");
    struct query_result result = run("total", buf_string(&json));
    assert_true(span_contains(buf_span(&result.hint), "with \"Total\", \"m0\""));
    assert_true(span_ends(buf_span(&result.hint), "and more, which keys() lists."));
    query_result_free(&result);
    buf_free(&json);
}

static void check_limit(const char *json, char *query, const char *message)
{
    struct query_result result = run(query, json);
    if (result.error.kind != QUERY_LIMIT || strstr(result.error.message, message) == NULL)
        fail_msg("%.100s: %s", query, result.error.message);
    assert_int_equal(result.json.n, 0);
    query_result_free(&result);
    free(query);
}

UNIT(limits)
{
    check_limit("1", repeat("", " ", 8192, "@"), "longer than 8192");
    check_limit("1", repeat("", "(", 5000, ""), "nested deeper than 256");
    check_limit("1", repeat("a", ".a", 300, ""), "nested deeper than 256");
    check_limit("1", repeat("a", "[*]", 300, ""), "nested deeper than 256");
    check_limit("1", repeat("@", "|[[[[[[@]]]]]]", 100, ""), "nested deeper than 512");
    check_limit("1", repeat("@", "|[@,@]", 60, "|@==@"), "steps");
    check_limit("1", repeat("pad_left('',`100000`)", "|[@,@]", 20, ""), "result is larger");
    check_limit("1", xstrdup("pad_left('', `1e30`)"), "memory");
    check_limit("\"ab\"", repeat("@", "|join('',[@,@])", 40, ""), "memory");
    check_limit("1e10001", xstrdup("@ + @"), "exponents");
    check_limit("1e1234567890123456789", xstrdup("@ > @"), "exponent");
    check_limit("99", repeat("@", "|@*@", 30, ""), "digits");
}

UNIT(a_filter_does_not_read_the_root_again_for_each_element)
{
    char *json = repeat("{\"rows\":[", "1,", 50000, "3],\"least\":2}");
    check(json, "rows[?@ > $.least]", "[3]");
    free(json);
}

UNIT(a_sum_carries_beyond_a_machine_word)
{
    char *json = repeat("[", "999999999999999999,", 100, "100]");
    check(json, "sum(@)", "100000000000000000000");
    free(json);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(from_json_reads_json_and_json_lines_exactly),
        cmocka_unit_test(paths_and_projections),
        cmocka_unit_test(functions),
        cmocka_unit_test(numbers_are_exact),
        cmocka_unit_test(decimals_agree_with_integers),
        cmocka_unit_test(errors_give_kind_and_position),
        cmocka_unit_test(hints_name_what_exists),
        cmocka_unit_test(a_hint_for_a_wide_object_begins_with_like_names),
        cmocka_unit_test(limits),
        cmocka_unit_test(a_filter_does_not_read_the_root_again_for_each_element),
        cmocka_unit_test(a_sum_carries_beyond_a_machine_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
