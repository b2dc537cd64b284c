#include "tests/unit/unit.h"

#include "normalize/view/columns.h"
#include "tests/unit/view/rebuild.h"

static void assert_compact(struct answer answer, struct render_options options,
                           const char *expected)
{
    struct view view;
    options.format = VIEW_COMPACT;
    assert_int_equal(view_render(&view, &answer, &options), VIEW_OK);
    assert_span_is(buf_span(&view.text), expected);
    buf_free(&view.text);
}

/* With the apostrophe in place of the quotation mark. */
static struct buf json_of(const char *text)
{
    struct buf out = {0};
    for (; *text != '\0'; text++)
        buf_add_char(&out, (char)(*text == '\'' ? '"' : *text));
    return out;
}

static void assert_columns(const char *plain, const char *expected)
{
    struct buf in = json_of(plain), wanted = json_of(expected != NULL ? expected : plain),
               out = {0};
    columns_write(&out, buf_span(&in));
    assert_span_is(buf_span(&out), buf_string(&wanted));
    buf_free(&in);
    buf_free(&wanted);
    buf_free(&out);
}

UNIT(meta_appears_only_with_something_to_act_on)
{
    struct answer answer = {.payload = SPAN("[1]"), .upstream = SPAN("{\"result_size\":3}")};
    assert_compact(answer, (struct render_options){0}, "{\"success\":true,\"data\":[1]}");
    answer.text = SPAN("\"hi\"");
    assert_compact(answer, (struct render_options){.stale = true, .suspect = "why"},
                   "{\"success\":true,\"data\":[1],"
                   "\"meta\":{\"stale\":true,\"suspect\":\"why\",\"text\":\"hi\"}}");
    assert_compact((struct answer){404, .payload = SPAN("{\"code\":404,\"message\":\"no\"}")},
                   (struct render_options){0},
                   "{\"success\":false,\"error\":{\"code\":404,\"message\":\"no\"}}");
}

UNIT(like_objects_become_columns_and_rows)
{
    assert_columns("[{'serial':1,'unit':'gram','weight':5.0},{'serial':2,'unit':'gram','weight':5},"
                   "{'serial':3,'unit':'gram','weight':null}]",
                   "{'$columns':['serial',{'unit':'gram'},'weight'],"
                   "'$rows':[[1,5.0],[2,5],[3,null]]}");
}

UNIT(other_arrays_stay_as_they_are)
{
    assert_columns("[{'a':1},{'a':2}]", NULL);
    assert_columns("[{'the_first_long_name':1,'the_second_long_name':2},"
                   "{'the_second_long_name':2,'the_first_long_name':1}]",
                   NULL);
    assert_columns("[{'a_name_that_is_long_enough_to_be_worth_a_table':1},{},null]", NULL);
}

UNIT(data_that_looks_like_a_table_is_escaped)
{
    assert_columns("{'$columns':['$columns'],'$rows':[],'$$columns':1,'\\u0024columns':2}",
                   "{'$$columns':['$columns'],'$rows':[],'$$$columns':1,'$\\u0024columns':2}");
}

static void add_random_value(struct buf *out, uint64_t *seed, unsigned depth);

/* Objects of one `shape` have the same names, and the same value in some of their members. */
static void add_random_object(struct buf *out, uint64_t *seed, uint64_t shape, unsigned depth)
{
    static const char *const names[] = {"$columns", "$$columns", "\\u0024columns",     "$rows",
                                        "columns",  "",          "a_rather_long_name", "[{\\\""};
    buf_add_char(out, '{');
    for (uint64_t n = random_below(&shape, 5); n > 0; n--) {
        js_comma(out);
        buf_printf(out, "\"%s\":", names[random_below(&shape, COUNT(names))]);
        add_random_value(out, random_below(&shape, 3) == 0 ? &shape : seed, depth);
    }
    buf_add_char(out, '}');
}

static void add_random_value(struct buf *out, uint64_t *seed, unsigned depth)
{
    static const char *const scalars[] = {"null",
                                          "1",
                                          "1.0",
                                          "18446744073709551617",
                                          "[]",
                                          "\"$columns\"",
                                          "\"[{\\\"$columns\\\":\""};
    uint64_t kind = depth == 0 ? 0 : random_below(seed, 4), shape = random_below(seed, 1000);
    if (kind == 0) {
        buf_add_string(out, scalars[random_below(seed, COUNT(scalars))]);
    } else if (kind == 1) {
        add_random_object(out, seed, shape, depth - 1);
    } else {
        buf_add_char(out, '[');
        for (uint64_t n = random_below(seed, 8); n > 0; n--) {
            js_comma(out);
            if (random_below(seed, 20) == 0)
                add_random_value(out, seed, depth - 1);
            else
                add_random_object(out, seed, shape, depth - 1);
        }
        buf_add_char(out, ']');
    }
}

UNIT(random_data_expands_back_exactly_whole_and_in_pages)
{
    size_t tables = 0;
    for (uint64_t round = 0; round < 1000; round++) {
        uint64_t seed = round;
        struct buf plain = {0}, compact = {0}, expanded = {0};
        add_random_value(&plain, &seed, 1 + round % 3);
        columns_write(&compact, buf_span(&plain));
        assert_int_equal(js_parse(buf_span(&compact), JS_STRICT, NULL).error, JS_OK);
        expand(&expanded, buf_span(&compact));
        assert_span_is(buf_span(&expanded), buf_string(&plain));
        tables += span_contains(buf_span(&compact), "{\"$columns\":");

        struct answer answer = {.payload = buf_span(&plain)};
        struct client c = client_of(&answer, 1 + random_below(&seed, 1000));
        c.options.format = VIEW_COMPACT;
        read_answer(&c);
        buf_free(&plain);
        buf_free(&compact);
        buf_free(&expanded);
    }
    assert_in_range(tables, 200, 1000);
}

UNIT(tables_nested_past_the_limit_expand_back)
{
    struct buf plain = {0}, compact = {0}, expanded = {0};
    for (int i = 0; i < 100; i++)
        buf_add_string(&plain, "[{\"$columns\":1,\"a_name_that_is_long_enough_for_a_table\":");
    buf_add_char(&plain, '1');
    for (int i = 0; i < 100; i++)
        buf_add_string(&plain, "},{\"$columns\":1,\"a_name_that_is_long_enough_for_a_table\":0}]");
    columns_write(&compact, buf_span(&plain));
    expand(&expanded, buf_span(&compact));
    assert_span_is(buf_span(&expanded), buf_string(&plain));
    buf_free(&plain);
    buf_free(&compact);
    buf_free(&expanded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(meta_appears_only_with_something_to_act_on),
        cmocka_unit_test(like_objects_become_columns_and_rows),
        cmocka_unit_test(other_arrays_stay_as_they_are),
        cmocka_unit_test(data_that_looks_like_a_table_is_escaped),
        cmocka_unit_test(random_data_expands_back_exactly_whole_and_in_pages),
        cmocka_unit_test(tables_nested_past_the_limit_expand_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
