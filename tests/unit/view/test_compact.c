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
    assert_compact(answer, (struct render_options){.stale = true, .age_s = 7, .suspect = "why"},
                   "{\"success\":true,"
                   "\"meta\":{\"stale\":true,\"age_seconds\":7,\"suspect\":\"why\",\"text\":\"hi\"}"
                   ",\"data\":[1]}");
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

UNIT(a_member_that_some_rows_lack_is_an_optional_column)
{
    assert_columns("[{'name':'a','size':1},{'name':'b','size':2,'link':null},{'name':'c','size':3},"
                   "{'name':'d','size':4,'link':'a'},{'name':'e','size':5}]",
                   "{'$columns':['name','size',['link','optional']],"
                   "'$rows':[['a',1],['b',2,null],['c',3],['d',4,'a'],['e',5]]}");
    /* Only the third row shows that b comes before c. */
    assert_columns(
        "[{'a':1,'c':1,'y':1,'z':1},{'a':2,'b':'-','y':2,'z':2},"
        "{'a':3,'b':3,'c':3,'y':3,'z':3},{'a':4,'b':4,'c':4,'y':4,'z':4},"
        "{'a':5,'b':5,'c':5,'y':5,'z':5}]",
        "{'$columns':['a',['b','optional'],['c','optional'],'y','z'],'$absent':'--',"
        "'$rows':[[1,'--',1,1,1],[2,'-','--',2,2],[3,3,3,3,3],[4,4,4,4,4],[5,5,5,5,5]]}");
}

UNIT(the_members_of_nested_objects_get_columns)
{
    assert_columns(
        "[{'id':1,'by':{'name':'a','kind':'user'}},{'id':2,'by':null},"
        "{'id':3,'by':{'name':'b','kind':'user'}},{'id':4,'by':{'name':'c','kind':'user'}}]",
        "{'$columns':['id',['by',['name',{'kind':'user'}]]],"
        "'$rows':[[1,['a']],[2,null],[3,['b']],[4,['c']]]}");
}

static void assert_arguments(const char *given, size_t limit, enum expansion status,
                             const char *expected)
{
    struct buf in = json_of(given), wanted = json_of(expected), out = {0};
    assert_int_equal(columns_expand_arguments(&out, buf_span(&in), limit), status);
    assert_span_is(buf_span(&out), buf_string(&wanted));
    buf_free(&in);
    buf_free(&wanted);
    buf_free(&out);
}

UNIT(a_table_among_the_arguments_becomes_an_array)
{
    assert_arguments("{'n': 1.0, '$$columns': 2, 'a': [ { '$rows': [ [1e400], [ 2 ] ],\n"
                     "'$columns': ['x', { '$$columns': 0 }] } ]}",
                     1000, EXPANSION_DONE,
                     "{'n': 1.0, '$$columns': 2, 'a': [ [{'x':1e400,'$columns': 0},"
                     "{'x':2,'$columns': 0}] ]}");
    assert_arguments("{'a':{'$columns':[{'x':'0123456789'}],'$rows':[[],[],[],[],[],[]]}}", 100,
                     EXPANSION_TOO_LARGE, "");
}

UNIT(an_argument_that_only_resembles_a_table_stays)
{
    static const char *const others[] = {
        "{'$columns':['x'],'$rows':[[1]]}",
        "{'a':'{\\'$columns\\':[],\\'$rows\\':[]}','b':'$columns'}",
        "{'a':{'$columns':['x']}}",
        "{'a':{'$columns':['x'],'$rows':[[1]],'more':1}}",
        "{'a':{'$columns':['x'],'$rows':[[1]],'$rows':[[2]]}}",
        "{'a':{'$columns':['x','y'],'$rows':[[1,2],[1]]}}",
        "{'a':{'$columns':['x'],'$rows':[[1,2]]}}",
        "{'a':{'$columns':[{'x':1}],'$rows':[7]}}",
        "{'a':{'$columns':[1],'$rows':[]}}",
        "{'a':{'$columns':[['x']],'$rows':[[1]]}}",
        "{'a':{'$columns':[{'x':1,'y':2}],'$rows':[[]]}}",
        "{'a':{'$columns':[['x',['y']]],'$rows':[[[1,2]]]}}",
    };
    for (size_t i = 0; i < COUNT(others); i++)
        assert_arguments(others[i], 1000, EXPANSION_NONE, "");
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

/* Objects of one `shape` have the same names, though some are optional. Some of their members
 * have the same value, and some are objects of one shape in turn. */
static void add_random_object(struct buf *out, uint64_t *seed, uint64_t shape, unsigned depth)
{
    static const char *const names[] = {"$columns", "$$columns", "\\u0024columns",     "$rows",
                                        "columns",  "",          "a_rather_long_name", "[{\\\""};
    buf_add_char(out, '{');
    for (uint64_t n = random_below(&shape, 6); n > 0; n--) {
        const char *name = names[random_below(&shape, COUNT(names))];
        uint64_t kind = random_below(&shape, 4), inner = random_below(&shape, 1000);
        if (random_below(&shape, 3) == 0 && random_below(seed, 4) == 0)
            continue;
        js_comma(out);
        buf_printf(out, "\"%s\":", name);
        if (kind == 0 && random_below(seed, 8) > 0)
            add_random_object(out, seed, inner, 0);
        else
            add_random_value(out, kind == 1 ? &inner : seed, depth);
    }
    buf_add_char(out, '}');
}

static void add_random_value(struct buf *out, uint64_t *seed, unsigned depth)
{
    static const char *const scalars[] = {
        "null",  "1",      "1.0",          "18446744073709551617",   "[]",
        "\"-\"", "\"--\"", "\"$columns\"", "\"[{\\\"$columns\\\":\""};
    uint64_t kind = depth == 0 ? 0 : random_below(seed, 4), shape = random_below(seed, 1000);
    if (kind == 0) {
        buf_add_string(out, scalars[random_below(seed, COUNT(scalars))]);
    } else if (kind == 1) {
        add_random_object(out, seed, shape, depth - 1);
    } else {
        buf_add_char(out, '[');
        for (uint64_t n = random_below(seed, depth > 1 ? 6 : 12); n > 0; n--) {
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
    size_t tables = 0, gaps = 0, nested = 0;
    for (uint64_t round = 0; round < 1000; round++) {
        uint64_t seed = round;
        struct buf plain = {0}, compact = {0}, expanded = {0};
        add_random_value(&plain, &seed, 1 + round % 3);
        columns_write(&compact, buf_span(&plain));
        assert_int_equal(js_parse(buf_span(&compact), JS_STRICT, NULL).error, JS_OK);
        expand(&expanded, buf_span(&compact));
        assert_span_is(buf_span(&expanded), buf_string(&plain));
        check_copied_table(buf_span(&compact), buf_span(&plain));
        gaps += span_contains(buf_span(&compact), "\"$absent\":");
        nested += span_contains(buf_span(&compact), "\"optional\",[");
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
    assert_in_range(gaps, 30, 1000);
    assert_in_range(nested, 5, 1000);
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
        cmocka_unit_test(a_member_that_some_rows_lack_is_an_optional_column),
        cmocka_unit_test(the_members_of_nested_objects_get_columns),
        cmocka_unit_test(a_table_among_the_arguments_becomes_an_array),
        cmocka_unit_test(an_argument_that_only_resembles_a_table_stays),
        cmocka_unit_test(other_arrays_stay_as_they_are),
        cmocka_unit_test(data_that_looks_like_a_table_is_escaped),
        cmocka_unit_test(random_data_expands_back_exactly_whole_and_in_pages),
        cmocka_unit_test(tables_nested_past_the_limit_expand_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
