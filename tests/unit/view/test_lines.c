/* Text: its blocks, its cuts between lines, and seeking a line. */
#include "tests/unit/unit.h"

#include "normalize/view/seek.h"
#include "tests/unit/view/rebuild.h"

static struct client text_client(const struct answer *answer, size_t max_tokens)
{
    struct client c = client_of(answer, max_tokens);
    c.options.format = VIEW_COMPACT;
    c.options.text_as_blocks = true;
    return c;
}

static void assert_view(struct answer answer, const char *envelope, const char *texts)
{
    struct client c = text_client(&answer, 0);
    struct view view;
    assert_int_equal(view_render(&view, &answer, &c.options), VIEW_OK);
    check_view(&c, &view);
    assert_span_is(buf_span(&view.text), envelope);
    assert_span_is(buf_span(&view.texts), texts);
    view_free(&view);
}

UNIT(text_follows_a_minimal_envelope)
{
    const char *minimal = "{\"success\":true}";
    assert_view((struct answer){0, FORMAT_TEXT, SPAN("{\"_text\":\"a\\n\"}")}, minimal,
                "[\"a\\n\"]");
    assert_view((struct answer){0, FORMAT_TEXT, SPAN("[{\"_text\":\"a\"},{\"_text\":\"\"}]")},
                minimal, "[\"a\",\"\"]");
    assert_view((struct answer){0, FORMAT_LINES, SPAN("\"1:a\"")}, minimal, "[\"1:a\"]");
}

UNIT(data_stays_in_the_envelope)
{
    assert_view((struct answer){0, FORMAT_JSON, SPAN("{\"_text\":\"a\"}")},
                "{\"success\":true,\"data\":{\"_text\":\"a\"}}", "");
    assert_view((struct answer){0, FORMAT_JSON, SPAN("{\"log\":\"a\\nb\"}")},
                "{\"success\":true,\"data\":{\"log\":\"a\\nb\"}}", "");
    assert_view((struct answer){0, FORMAT_TEXT, SPAN("{\"_text\":\"a\",\"n\":1}")},
                "{\"success\":true,\"data\":{\"_text\":\"a\",\"n\":1}}", "");
    assert_view((struct answer){0, FORMAT_TEXT, SPAN("\"a\"")}, "{\"success\":true,\"data\":\"a\"}",
                "");
}

static void add_random_text(struct buf *out, uint64_t *seed)
{
    static const char *const pieces[] = {"word ", "\\\\n",  "\\\"", "é",
                                         "\\t",   "\\r\\n", "\\n",  "\\u000A"};
    js_comma(out);
    buf_add_string(out, "{\"_text\":\"");
    uint64_t kinds = 5 + random_below(seed, 4);
    for (uint64_t n = random_below(seed, 1500); n > 0; n--)
        buf_add_string(out, pieces[random_below(seed, random_below(seed, 9) == 0 ? kinds : 5)]);
    buf_add_string(out, "\"}");
}

UNIT(the_pages_of_random_texts_rebuild_them)
{
    size_t pages = 0;
    for (uint64_t round = 0; round < 60; round++) {
        uint64_t seed = round, count = round % 4 == 0 ? 2 + random_below(&seed, 4) : 1;
        struct buf data = {0};
        buf_add_string(&data, count > 1 ? "[" : "");
        for (uint64_t i = 0; i < count; i++)
            add_random_text(&data, &seed);
        buf_add_string(&data, count > 1 ? "]" : "");
        struct answer answer = {0, FORMAT_TEXT, buf_span(&data)};
        struct client c = text_client(&answer, 1 + random_below(&seed, 600));
        read_answer(&c);
        pages += c.pages;
        buf_free(&data);
    }
    assert_true(pages > 200);
}

/* Appends the texts of the page at that place, and its lines; or why there is no such place. */
static void assert_seek(struct seek seek, const char *expected)
{
    struct answer answer = {0, FORMAT_TEXT, SPAN("{\"_text\":\"a\\r\\n\\u00e9\\\\n\\n\\nd\\n\"}")};
    struct client c = text_client(&answer, 500);
    struct buf position = {0}, got = {0};
    if (seek_position(&position, &answer, SPAN_NONE, &seek, &got)) {
        struct view page;
        assert_int_equal(view_render_run(&page, &answer, buf_span(&position), &c.options), VIEW_OK);
        struct span meta = js_get(buf_span(&page.text), "meta");
        struct js_walk cut = js_elements(js_get(meta, "omitted"));
        buf_add(&got, buf_span(&page.texts));
        js_unquote(&got, js_get(js_next(&cut) ? cut.value : meta, "lines"));
        view_free(&page);
    }
    assert_span_is(buf_span(&got), expected);
    buf_free(&position);
    buf_free(&got);
}

UNIT(a_page_can_start_at_a_line)
{
    assert_seek((struct seek){.line = 2, .lines = 2}, "[\"\\u00e9\\\\n\\n\\n\"]2-3 of 4");
    assert_seek((struct seek){.line = 3, .lines = UINT64_MAX}, "[\"\\nd\\n\"]3-4 of 4");
    assert_seek((struct seek){.lines = 1}, "[\"a\\r\\n\"]1-1 of 4");
    assert_seek((struct seek){true, 5, .lines = 1}, "[\"n\\n\"]2-2 of 4");
    assert_seek((struct seek){.line = 5}, "line 5 is past the end: this text has 4");
}

static void assert_outline(const char *data, const char *outline, const char *query)
{
    struct buf payload = {0}, scratch = {0};
    const char *padding = strchr(data, '~'); /* which makes the text long enough to be cut */
    buf_printf(&payload, "%.*s%*s%s", (int)(padding - data), data, 90000, "", padding + 1);
    struct answer answer = {0, FORMAT_TEXT, buf_span(&payload)};
    struct client c = text_client(&answer, 500);
    struct view view;
    assert_int_equal(view_render(&view, &answer, &c.options), VIEW_OK);
    struct js_walk cut = js_elements(js_get(js_get(buf_span(&view.text), "meta"), "omitted"));
    assert_true(js_next(&cut));
    assert_true(span_ends(js_text(js_get(cut.value, "outline"), &scratch), outline));
    assert_span_is(js_text(js_get(cut.value, "query"), &scratch), query);
    view_free(&view);
    buf_free(&payload);
    buf_free(&scratch);
}

UNIT(the_outline_of_a_text_that_is_json_says_so)
{
    assert_outline("{\"_text\":\"{\\\"n\\\":1,~\\\"all rows\\\":[11,22,33,44,55,66,77,88,99]}\"}",
                   " of JSON: {n:number,\"all rows\":array(9) of number}",
                   "from_json(_text).\"all rows\"[0]");
    assert_outline("[1,{\"a b\":\"{\\\"n\\\":1}\\n~{}\"}]",
                   " in 2 lines of JSON Lines: array(2) of {n?:number}",
                   "from_json([1].\"a b\")[0]");
    assert_outline("\"{\\\"n\\\":~1}\"", " of JSON: {n:number}", "from_json(@)|keys(@)[:20]");
    assert_outline("\"{\\\"n\\\":~\\n1\"", " in 2 lines", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_follows_a_minimal_envelope),
        cmocka_unit_test(data_stays_in_the_envelope),
        cmocka_unit_test(the_pages_of_random_texts_rebuild_them),
        cmocka_unit_test(a_page_can_start_at_a_line),
        cmocka_unit_test(the_outline_of_a_text_that_is_json_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
