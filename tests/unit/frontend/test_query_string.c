/* A query becomes arguments of the types that the tool's schema gives. */
#include "tests/unit/unit.h"

#include "proxy/frontend/rest/query_string.h"

#define SCHEMA                                                                                     \
    "{\"properties\":{\"id\":{\"type\":\"string\"},\"n\":{\"$ref\":\"#/$defs/a%20count\"},"        \
    "\"all\":{\"type\":\"boolean\"},\"ns\":{\"type\":\"array\",\"items\":{\"type\":\"number\"}}}," \
    "\"$defs\":{\"a count\":{\"type\":[\"integer\",\"null\"]}}}"

/* `expected` is the members, or the start of the reason for a refusal. */
static struct call_options assert_query_gives(const char *sent, const char *expected)
{
    struct query_string query = {0};
    struct call_options options = {0};
    struct buf out = {0}, why = {0};
    buf_add_char(&out, '{');
    if (query_string_read(&query, span_of(sent), &options, &why) &&
        query_string_write_members(&query, SPAN(SCHEMA), &out, &why))
        assert_span_is(span_after(buf_span(&out), 1), expected);
    else if (expected[0] == '\0' || !span_starts(buf_span(&why), expected))
        fail_msg("%s: %s", sent, buf_string(&why));
    query_string_free(&query);
    buf_free(&out);
    buf_free(&why);
    return options;
}

UNIT(values_get_their_types_and_keep_their_digits)
{
    assert_query_gives("id=007&n=18446744073709551617",
                       "\"id\":\"007\",\"n\":18446744073709551617");
    assert_query_gives("n=null&all=True", "\"n\":null,\"all\":true");
    assert_query_gives("ns=1.50&&id=a+%22b&ns=2", "\"ns\":[1.50,2],\"id\":\"a \\\"b\"");
    assert_query_gives("other", "\"other\":\"\"");
}

UNIT(options_are_no_arguments)
{
    struct call_options options = assert_query_gives("_max_tokens=50&_refresh", "");
    assert_int_equal(options.max_tokens, 50);
    assert_true(options.refresh);
}

UNIT(a_refusal_names_the_parameter)
{
    assert_query_gives("n=1.5", "The argument \"n\" must be an integer or null");
    assert_query_gives("id=a&id=b", "The argument \"id\" is given twice");
    assert_query_gives("id=%FF", "The query's \"id=%FF\" is not UTF-8");
    assert_query_gives("_max=1", "\"_max\" is no option");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_get_their_types_and_keep_their_digits),
        cmocka_unit_test(options_are_no_arguments),
        cmocka_unit_test(a_refusal_names_the_parameter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
