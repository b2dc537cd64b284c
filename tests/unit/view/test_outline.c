#include "tests/unit/unit.h"

#include "normalize/view/outline.h"
#include "tests/unit/view/rebuild.h"

static void assert_outline(const char *value, size_t room, const char *expected)
{
    struct buf text = {0};
    struct outline *outline = outline_new(span_of(value), span_of(value));
    outline_write(&text, outline, room);
    assert_span_is(buf_span(&text), expected);
    outline_free(outline);
    buf_free(&text);
}

/* `format` once for each index, which takes the place of its #, with commas between. */
static struct buf repeated(const char *before, const char *format, size_t count, const char *after)
{
    struct buf out = {0};
    buf_add_string(&out, before);
    for (size_t i = 0; i < count; i++) {
        struct span rest = span_of(format);
        js_comma(&out);
        buf_add(&out, span_cut(&rest, '#'));
        buf_add_uint(&out, i);
        buf_add(&out, rest);
    }
    buf_add_string(&out, after);
    return out;
}

/* The last entry of meta.omitted, after checking that the whole answer can still be read. */
static struct span last_cut(struct view *view, const struct buf *data, size_t budget)
{
    struct answer answer = {.payload = buf_span(data)};
    struct client c = client_of(&answer, budget);
    assert_int_equal(view_render(view, &answer, &c.options), VIEW_OK);
    read_answer(&c);
    struct span last = SPAN_NONE, cuts = js_get(js_get(buf_span(&view->text), "meta"), "omitted");
    for (struct js_walk w = js_elements(cuts); js_next(&w);)
        last = w.value;
    return last;
}

UNIT(an_outline_is_the_union_of_all_elements)
{
    assert_outline("[{\"a\":1,\"b\":\"xy\"},{\"b\":null,\"a\":2.5,\"c d\":[true,\"é\\n\"]}]", 200,
                   "array(2) of {a:number,b:string(2)|null,\"c d\"?:array(2) of "
                   "(string(2)|boolean)}");
    assert_outline("[[],[1,2],{}]", 200, "array(3) of (object(0)|array(0-2) of number)");
    assert_outline("\"a\\nb\\nc\\n\"", 200, "string(6) in 3 lines");
}

UNIT(an_outline_drops_levels_to_fit)
{
    const char *value = "[{\"id\":1,\"box\":{\"width\":1,\"height\":2}}]";
    assert_outline(value, 60, "array(1) of {id:number,box:{width:number,height:number}}");
    assert_outline(value, 40, "array(1) of {id:number,box:object(2)}");
    assert_outline(value, 30, "array(1) of object(2)");
    assert_outline(value, 5, "");
}

UNIT(a_cut_tells_of_a_member_that_only_the_last_element_has)
{
    struct buf data = repeated("{\"rows\":[", "{\"n\":#}", 3000, ",{\"n\":0,\"late\":true}]}");
    struct view view;
    assert_span_is(js_get(last_cut(&view, &data, 500), "outline"),
                   "\"array(3001) of {n:number,late?:boolean}\"");
    buf_free(&view.text);
    buf_free(&data);
}

UNIT(a_wide_object_names_the_members_that_do_not_fit)
{
    struct buf data =
        repeated("{", "\"field_#\":{\"text\":\"some words that take room\"}", 300, "}");
    struct view view;
    struct span cut = last_cut(&view, &data, 2000);
    assert_span_is(js_get(cut, "outline"), "\"object(300) of {text:string(25)}\"");
    assert_int_equal(number_in(cut, "shown") + length_of(js_get(cut, "members")), 300);
    assert_true(span_ends(js_get(cut, "members"), ",\"field_299\"]"));
    buf_free(&view.text);

    /* If not even the names fit, most of the budget is left to the data. */
    cut = last_cut(&view, &data, 800);
    assert_in_range(length_of(js_get(cut, "members")), 10, 60);
    assert_in_range(number_in(cut, "shown"), 10, 100);
    buf_free(&view.text);
    buf_free(&data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outline_is_the_union_of_all_elements),
        cmocka_unit_test(an_outline_drops_levels_to_fit),
        cmocka_unit_test(a_cut_tells_of_a_member_that_only_the_last_element_has),
        cmocka_unit_test(a_wide_object_names_the_members_that_do_not_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
