#include "tests/unit/unit.h"

#include "json/json.h"

static void assert_compacts(const char *text, const char *expected)
{
    struct buf out = {0};
    assert_int_equal(js_parse(span_of(text), JS_LENIENT, &out).error, JS_OK);
    assert_span_is(buf_span(&out), expected);
    buf_free(&out);
}

UNIT(only_white_space_goes)
{
    assert_compacts(" { \"a b\" : [ 1E+2 , -0 , 18446744073709551617 , { } , [ ] ] }\r\n",
                    "{\"a b\":[1E+2,-0,18446744073709551617,{},[]]}");
    assert_compacts("[\"\\ud800\\u0000\", 1e400]", "[\"\\ud800\\u0000\",1e400]");
}

UNIT(lenient_text_is_repaired)
{
    assert_compacts("[NaN, -Infinity, \"a\xff\"]", "[\"NaN\",\"-Infinity\",\"a\xef\xbf\xbd\"]");
}

UNIT(malformed_text_is_refused)
{
    static const char *const texts[] = {
        "",        " ",          "[1,]",  "{\"a\"}", "{\"a\":1,}",       "01",
        "1.",      "-",          "[1 2]", "\"\\x\"", "\"\\u12\"",        "\"a\nb\"",
        "{1:2}",   "[}",         "nul",   "[] []",   "\"\xc0\x80\"",     "NaN",
        "{\"a\":", "{\"a\":1]}", "[,1]",  "\"open",  "\"\xed\xa0\x80\"", "{,}",
    };
    for (size_t i = 0; i < COUNT(texts); i++) {
        struct buf out = {0};
        if (js_parse(span_of(texts[i]), JS_STRICT, &out).error != JS_SYNTAX || out.n != 0)
            fail_msg("accepted: %s", texts[i]);
        buf_free(&out);
    }
}

UNIT(depth_is_limited_unless_asked)
{
    for (size_t depth = JS_DEPTH_MAX; depth <= JS_DEPTH_MAX + 1; depth++) {
        struct buf text = {0};
        for (size_t i = 0; i < 2 * depth; i++)
            buf_add_char(&text, i < depth ? '[' : ']');
        assert_int_equal(js_parse(buf_span(&text), JS_STRICT, NULL).error,
                         depth > JS_DEPTH_MAX ? JS_TOO_DEEP : JS_OK);
        assert_int_equal(js_parse(buf_span(&text), JS_ANY_DEPTH, NULL).depth, depth);
        buf_free(&text);
    }
}

UNIT(members_are_found_however_spelled)
{
    struct span object = SPAN("{ \"x\": [\"]\", {\"id\": 1}], \"\\u0069d\" : 7.0 }");
    int64_t id = 0;
    assert_true(js_to_int(js_get(object, "id"), &id));
    assert_int_equal(id, 7);
    assert_int_equal(js_type(js_get(js_get(object, "none"), "deeper")), JS_NONE);
    assert_false(js_to_int(SPAN("9223372036854775808"), &id));
    assert_false(js_to_int(SPAN("1.5"), &id));
}

UNIT(any_text_survives_quoting)
{
    static const char *const pieces[] = {"a", "\"", "\\", "\n", "\x01", "é", "区", "🦈", "/"};
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        struct buf text = {0}, quoted = {0}, back = {0};
        for (uint64_t n = random_below(&seed, 40); n > 0; n--)
            buf_add_string(&text, pieces[random_below(&seed, COUNT(pieces))]);
        js_quote(&quoted, buf_span(&text));
        assert_int_equal(js_parse(buf_span(&quoted), JS_STRICT, NULL).error, JS_OK);
        js_unquote(&back, buf_span(&quoted));
        assert_span_is(buf_span(&back), buf_string(&text));
        assert_true(js_is(buf_span(&quoted), buf_string(&text)));
        buf_free(&text);
        buf_free(&quoted);
        buf_free(&back);
    }
}

/* `expected` is the canonical form, or the name that is there twice. */
static void assert_canonical(const char *text, char *ignore, bool ok, const char *expected)
{
    struct buf out = {0}, duplicate = {0};
    assert_int_equal(js_canonical(&out, span_of(text), &ignore, ignore != NULL, &duplicate), ok);
    assert_span_is(buf_span(ok ? &out : &duplicate), expected);
    buf_free(&out);
    buf_free(&duplicate);
}

UNIT(canonical_form_ignores_only_spelling)
{
    assert_canonical("{ \"b\": [ {\"z\":1.0, \"y\":\"\\u00e9\\/\"} ], \"\\u0061\": \"\\uD800\" }",
                     NULL, true, "{\"a\":\"\\ud800\",\"b\":[{\"y\":\"é/\",\"z\":1.0}]}");
    assert_canonical("{\"t\":1,\"b\":{\"t\":2},\"a\":3}", "t", true, "{\"a\":3,\"b\":{\"t\":2}}");
    assert_canonical("{\"x\":{\"a\":1,\"b\":2,\"\\u0061\":3}}", NULL, false, "\"a\"");
}

UNIT(indenting_keeps_empty_containers_on_one_line)
{
    struct buf out = {0};
    js_indent(&out, SPAN("{\"a\":[1,\"x,{\"],\"b\":{}}"));
    assert_span_is(buf_span(&out), "{\n  \"a\": [\n    1,\n    \"x,{\"\n  ],\n  \"b\": {}\n}");
    buf_free(&out);
}

/* Brackets, quotes and backslashes within strings, at each place in a block of the vector scan. */
UNIT(a_container_ends_at_its_own_bracket)
{
    static const char *const values[] = {
        "\"]}\"", "\"\\\"]\"", "\"\\\\\",\"]\"", "\"\\\\\\\"}\"", "\"\",[[],{\"[\":\"\\n{\"}]",
    };
    for (size_t i = 0; i < COUNT(values); i++) {
        for (int before = 0; before < 34; before++) {
            for (int after = 0; after < 34; after++) {
                char *text = xformat("[\"%*s\",%s%*s],[\"the text goes on\"]", before, "",
                                     values[i], after, "");
                struct span all = span_of(text);
                assert_int_equal(js_skip(text, text + all.n) - text,
                                 js_scan(all, JS_STRICT, NULL).stop);
                free(text);
            }
        }
    }
}

UNIT(members_of_inner_objects_are_picked_in_the_same_pass)
{
    static const char *const names[] = {"a", "b", "c"};
    struct span outer_values[3], inner_values[3];
    struct js_pick inner = {names, inner_values, 3}, outer = {names, outer_values, 3, &inner, 1};
    js_pick(&outer, SPAN("{ \"\\u0062\" : {\"c\": [1] ,\"x\":2}, \"b\":{\"a\":3},\"a\":4}"));
    assert_span_is(outer_values[0], "4");
    assert_span_is(outer_values[1], "{\"c\": [1] ,\"x\":2}");
    assert_null(outer_values[2].p);
    assert_string_equal(outer.repeated, "b");
    assert_null(inner_values[0].p);
    assert_span_is(inner_values[2], "[1]");
    assert_true(inner.has_others && !outer.has_others);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_white_space_goes),
        cmocka_unit_test(lenient_text_is_repaired),
        cmocka_unit_test(malformed_text_is_refused),
        cmocka_unit_test(depth_is_limited_unless_asked),
        cmocka_unit_test(members_are_found_however_spelled),
        cmocka_unit_test(a_container_ends_at_its_own_bracket),
        cmocka_unit_test(members_of_inner_objects_are_picked_in_the_same_pass),
        cmocka_unit_test(any_text_survives_quoting),
        cmocka_unit_test(canonical_form_ignores_only_spelling),
        cmocka_unit_test(indenting_keeps_empty_containers_on_one_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
