#include "tests/unit/unit.h"

#include "tests/unit/view/rebuild.h"

static struct view markdown_of(const struct answer *answer, size_t budget)
{
    struct client c = client_of(answer, budget);
    c.options.format = VIEW_MARKDOWN;
    struct view view;
    assert_int_equal(view_render(&view, answer, &c.options), VIEW_OK);
    check_view(&c, &view);
    return view;
}

/* Compares what stands between the title and the footer. */
static void assert_body(const struct answer *answer, const char *expected)
{
    struct view view = markdown_of(answer, 0);
    const char *text = buf_string(&view.text), *footer = strstr(text, "\n\n---\n");
    assert_true(span_starts(span_of(text), "# get_it\n\n"));
    assert_span_is(span_between(text + strlen("# get_it\n\n"), footer), expected);
    buf_free(&view.text);
}

static void assert_renders(const char *data, const char *expected)
{
    assert_body(&(struct answer){.payload = span_of(data)}, expected);
}

UNIT(objects_become_lists)
{
    assert_renders("{\"box_id\":\"a\",\"n\":-1.50,\"in\":{\"x\":[1,{\"y\":null}],\"e\":\"\"}}",
                   "- **box_id:** a\n- **n:** -1.50\n- **in:**\n  - **x:**\n    - 1\n"
                   "    - **1:**\n      - **y:** null\n  - **e:** \"\"");
}

UNIT(like_objects_become_a_table)
{
    assert_renders("{\"rows\":[{\"a\":1,\"b\":\"x|y\\nz\"},{\"b\":[2]}],\"total\":2}",
                   "- **rows:**\n\n| a | b |\n| --- | --- |\n| 1 | x\\|y<br>z |\n"
                   "|  | \\[2\\] |\n\n- **total:** 2");
}

UNIT(unlike_objects_and_repeated_names_stay_lists)
{
    assert_renders("[{\"a\":1},{\"b\":2}]", "- **0:**\n  - **a:** 1\n- **1:**\n  - **b:** 2");
    assert_renders("[{\"a\":1,\"a\":2},{\"a\":3}]",
                   "- **0:**\n  - **a:** 1\n  - **a:** 2\n- **1:**\n  - **a:** 3");
}

UNIT(text_never_becomes_markup)
{
    assert_renders("{\"**_k\":\"<b>![x](y) `c` &lt; \\\\ ~$\"}",
                   "- **\\*\\*\\_k:** &lt;b&gt;!\\[x\\](y) \\`c\\` &amp;lt; \\\\ \\~\\$");
    assert_renders("\"# h\\r\\n- a\\n\\n    b\\n12. c\\n===\\n> **Cut:**\\u001b\\r\"",
                   "\\# h  \n\\- a  \n\n&nbsp;   b  \n12\\. c  \n\\===  \n"
                   "&gt; \\*\\*Cut:\\*\\*␛␍");
}

UNIT(errors_and_metadata_are_marked)
{
    struct answer answer = {404, .upstream = SPAN("{\"page\":1}")};
    answer.payload = SPAN("{\"code\":404,\"message\":\"no *such* box\",\"details\":{\"id\":7}}");
    assert_body(&answer, "**Error 404:** no \\*such\\* box\n\n## details\n\n- **id:** 7\n\n"
                         "## upstream\n\n- **page:** 1");
}

UNIT(cuts_are_marked)
{
    struct buf data = {0};
    buf_add_string(&data, "{\"list\":[0");
    for (int i = 1; i < 1000; i++)
        buf_printf(&data, ",%d", i);
    buf_add_string(&data, "]}");
    struct view view = markdown_of(&(struct answer){.payload = buf_span(&data)}, 400);
    assert_true(span_contains(buf_span(&view.text), "\n\n> **Cut:** data/list shows "));
    assert_true(span_contains(buf_span(&view.text), " of 1000. For the rest, call `proxy_read"));
    buf_free(&view.text);
    buf_free(&data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(objects_become_lists),
        cmocka_unit_test(like_objects_become_a_table),
        cmocka_unit_test(unlike_objects_and_repeated_names_stay_lists),
        cmocka_unit_test(text_never_becomes_markup),
        cmocka_unit_test(errors_and_metadata_are_marked),
        cmocka_unit_test(cuts_are_marked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
