#include "tests/unit/unit.h"

#include "tests/unit/view/ranks.h"
#include "tests/unit/view/rebuild.h"

static void add_times(struct buf *out, const char *text, size_t times)
{
    while (times-- > 0)
        buf_add_string(out, text);
}

/* A document from a pattern in which each @ stands for `filler`, many times over. */
static struct buf document(const char *pattern, const char *filler, size_t times)
{
    struct buf out = {0};
    for (; *pattern != '\0'; pattern++) {
        if (*pattern == '@')
            add_times(&out, filler, times);
        else
            buf_add_char(&out, *pattern);
    }
    assert_int_equal(js_parse(buf_span(&out), JS_STRICT, NULL).error, JS_OK);
    return out;
}

/* The first view, after checking that the whole answer can be read with this budget. */
static struct view first_view(const struct answer *answer, size_t budget)
{
    struct client c = client_of(answer, budget);
    struct view view;
    assert_int_equal(view_render(&view, answer, &c.options), VIEW_OK);
    read_answer(&c);
    return view;
}

static struct span member_of(const struct view *view, const char *part, const char *name)
{
    return js_get(js_get(buf_span(&view->text), part), name);
}

static void assert_reads_at_any_budget(const char *pattern, const char *filler, size_t times)
{
    struct buf data = document(pattern, filler, times);
    for (size_t budget = 1; budget < 5000; budget = budget * 3 + 300) {
        for (enum view_format format = VIEW_JSON; format <= VIEW_COMPACT; format++) {
            struct answer answer = {.payload = buf_span(&data)};
            struct client c = client_of(&answer, budget);
            c.options.format = format;
            read_answer(&c);
        }
    }
    buf_free(&data);
}

UNIT(the_envelope_has_its_members_in_order)
{
    struct answer answer = {.format = FORMAT_TEXT,
                            .payload = SPAN("{\"height\":1510699}"),
                            .upstream = SPAN("{\"page\":1}"),
                            .text = SPAN("\"hi\""),
                            .blocks = SPAN("[{}]")};
    struct client c = client_of(&answer, 0);
    c.options.stale = true;
    c.options.with_blocks = false;
    c.options.counter = (struct counter){MODEL_GPT_4, {vocabulary_with(ENCODING_CL100K, "")}};
    struct view view;
    assert_int_equal(view_render(&view, &answer, &c.options), VIEW_OK);
    /* With no merges, a token is a byte. */
    assert_span_is(
        buf_span(&view.text),
        "{\"success\":true,\"meta\":{\"format\":\"text\",\"endpoint\":\"get_it\","
        "\"timestamp\":\"2026-12-25T17:00:00.123Z\",\"execution_time_ms\":32,"
        "\"result_size_bytes\":18,\"is_truncated\":false,\"token_estimate\":334,"
        "\"token_breakdown\":{\"data\":21,\"metadata\":298,\"status\":15},\"stale\":true,"
        "\"age_seconds\":0,"
        "\"upstream\":{\"page\":1},\"text\":\"hi\"},\"data\":{\"height\":1510699}}");
    assert_int_equal(view.tokens, view.text.n);
    assert_int_equal(view.payload_at, view.text.n - answer.payload.n - strlen("}"));
    vocabulary_free(c.options.counter.vocabularies[ENCODING_CL100K]);
    buf_free(&view.text);
}

UNIT(a_suspect_answer_gives_the_reason_within_the_budget)
{
    struct buf data = document("[@0]", "12345,", 300);
    struct answer answer = {.payload = buf_span(&data)};
    for (enum view_format format = VIEW_JSON; format <= VIEW_COMPACT; format++) {
        struct client c = client_of(&answer, 1);
        c.options.format = format;
        c.options.suspect = "the \"tip\" <check> failed";
        read_answer(&c);
        struct view view;
        assert_int_equal(view_render(&view, &answer, &c.options), VIEW_OK);
        assert_true(span_contains(buf_span(&view.text),
                                  format == VIEW_MARKDOWN
                                      ? "> **Suspect:** the \"tip\" &lt;check&gt; failed\n"
                                      : "\"suspect\":\"the \\\"tip\\\" <check> failed\","));
        buf_free(&view.text);
    }
    buf_free(&data);
}

UNIT(small_members_survive)
{
    struct buf data = document("{\"id\":\"c0ffee\",\"in\":[@0],\"page\":{\"out\":[@0],\"total\":7},"
                               "\"size\":42}",
                               "{\"box\":\"9f3a07c1b2\",\"value\":1000000},", 400);
    for (size_t budget = 350; budget < 9000; budget *= 2) {
        struct view view = first_view(&(struct answer){.payload = buf_span(&data)}, budget);
        assert_span_is(member_of(&view, "data", "id"), "\"c0ffee\"");
        assert_span_is(member_of(&view, "data", "size"), "42");
        assert_span_is(js_get(member_of(&view, "data", "page"), "total"), "7");
        assert_in_range(view.tokens, budget * 8 / 10, budget);
        assert_int_equal(view.payload_at, 0);
        buf_free(&view.text);
    }
    buf_free(&data);
}

UNIT(an_envelope_that_just_fits_is_whole)
{
    struct buf data = document("[@0]", "12345,", 300);
    struct answer answer = {.payload = buf_span(&data)};
    struct view whole = first_view(&answer, 0), same = first_view(&answer, whole.tokens);
    struct view less = first_view(&answer, whole.tokens - 1), most = first_view(&answer, SIZE_MAX);
    assert_true(!same.truncated && !most.truncated && less.truncated);
    buf_free(&whole.text);
    buf_free(&same.text);
    buf_free(&less.text);
    buf_free(&most.text);
    buf_free(&data);
}

UNIT(strings_are_cut_between_characters)
{
    assert_reads_at_any_budget("\"@\"", "\\ud83d\\uDE00\\\\u\\\"\\n\\ud800é漢😀", 150);
}

UNIT(awkward_names_give_sound_pointers)
{
    assert_reads_at_any_budget("{\"a/b~c\":{\"\":\"@\",\"\\u007e\\/\\\"\":[\"@\"]},\"0\":\"@\"}",
                               "word ", 500);
    assert_reads_at_any_budget("{\"a\":1,\"a\":\"@\",\"\\u0061\":\"@\",\"a\":2}", "word ", 500);
}

UNIT(what_cannot_be_cut_raises_the_minimum)
{
    assert_reads_at_any_budget("[\"@\",{\"@\":[\"@\",\"@\",\"@\"]}]", "*/9", 200);
    assert_reads_at_any_budget("[\"@\",[1@],\"@\"]", "123", 900);
    assert_reads_at_any_budget("1@", "123", 900);
}

UNIT(deep_nesting_is_read_level_by_level)
{
    struct buf pattern = {0};
    add_times(&pattern, "{\"k\":[", 200);
    buf_add_string(&pattern, "\"@\"");
    add_times(&pattern, ",1]}", 200);
    assert_reads_at_any_budget(buf_string(&pattern), "word ", 2000);
    buf_free(&pattern);
}

UNIT(a_huge_error_keeps_its_code_and_the_start_of_its_message)
{
    struct buf error =
        document("{\"code\":502,\"message\":\"@\",\"details\":[\"@\"]}", "no luck ", 3000);
    struct view view = first_view(&(struct answer){502, .payload = buf_span(&error)}, 600);
    assert_span_is(member_of(&view, "error", "code"), "502");
    assert_true(span_starts(member_of(&view, "error", "message"), "\"no luck no luck"));
    buf_free(&view.text);
    buf_free(&error);
}

UNIT(huge_metadata_is_cut_apart_from_the_data)
{
    struct buf huge = document("[\"@\"]", "word ", 3000);
    struct answer answer = {.payload = SPAN("[1]"), .text = buf_span(&huge)};
    answer.upstream = answer.blocks = answer.text;
    struct view view = first_view(&answer, 900);
    assert_span_is(member_of(&view, "meta", "omitted"), "[]");
    assert_int_equal(length_of(member_of(&view, "meta", "omitted_meta")), 3);
    assert_int_not_equal(view.payload_at, 0);
    buf_free(&view.text);
    buf_free(&huge);
}

UNIT(a_cut_of_an_answer_that_is_not_stored_says_so)
{
    struct buf data = document("[@0]", "12345,", 300);
    struct view view;
    view_render(&view, &(struct answer){.payload = buf_span(&data)},
                &(struct render_options){.max_tokens = 200});
    assert_true(span_contains(member_of(&view, "meta", "omitted"), "\"total\":301,\"note\":"));
    assert_false(span_contains(buf_span(&view.text), "cursor"));
    buf_free(&view.text);
    buf_free(&data);
}

UNIT(pages_are_full)
{
    struct buf data = document("[@0]", "{\"n\":12345},", 5000);
    struct answer answer = {.payload = buf_span(&data)};
    struct client c = client_of(&answer, 2000);
    read_answer(&c);
    assert_in_range(c.pages, 1, tokens_count(&c.options.counter, answer.payload) / 1750);
    buf_free(&data);
}

UNIT(forged_positions_stay_within_the_answer)
{
    struct buf data =
        document("{\"a\":[\"@\",1.5,{\"b\":null}],\"c\":\"\\u12ab\"}", "[{\\\"é\\\\u", 9);
    char *exact = memcpy(xmalloc(data.n), data.p, data.n); /* so that overreading is caught */
    struct answer answer = {.payload = {exact, data.n}};
    struct client c = client_of(&answer, 400);
    assert_int_equal(read_forged(&c, SPAN("")), VIEW_BAD_PLACE);
    assert_int_equal(read_forged(&c, SPAN("\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x01")),
                     VIEW_BAD_PLACE);
    for (unsigned n = 0; n < 2048; n++)
        read_forged(&c, (struct span){(char[]){(char)(n | 0x80), (char)(n >> 7), 2}, 3});
    free(exact);
    buf_free(&data);
}

static void add_random_string(struct buf *out, uint64_t *seed, size_t most)
{
    static const char *const pieces[] = {
        "a", "the ", "9f3", "Qx7", "/",   "~",   "\\/",     "\\\"",           "\\\\",   "\\n",
        "é", "漢字", "😀",   "*",   "<|>", "   ", "\\u0000", "\\ud83d\\ude00", "\\udc00"};
    size_t kinds = 1 + random_below(seed, COUNT(pieces)), first = random_below(seed, COUNT(pieces));
    buf_add_char(out, '"');
    for (size_t n = random_below(seed, most + 1); n > 0; n--)
        buf_add_string(out, pieces[(first + random_below(seed, kinds)) % COUNT(pieces)]);
    buf_add_char(out, '"');
}

/* A value of roughly `size` bytes or less. */
static void add_random_value(struct buf *out, uint64_t *seed, size_t size)
{
    static const char *const scalars[] = {"null", "true", "-0.50", "18446744073709551617",
                                          "[]",   "{}"};
    uint64_t kind = random_below(seed, 5);
    if (size < 12 && kind > 1) {
        buf_add_string(out, scalars[random_below(seed, COUNT(scalars))]);
    } else if (size < 12 || kind == 0) {
        add_random_string(out, seed, size / 3);
    } else {
        size_t count = 1 + random_below(seed, random_below(seed, 3) == 0 ? size / 12 : 4);
        buf_add_char(out, kind < 3 ? '[' : '{');
        for (size_t i = 0; i < count; i++) {
            js_comma(out);
            if (kind >= 3) {
                add_random_string(out, seed, random_below(seed, 60) == 0 ? 40 : 3);
                buf_add_char(out, ':');
            }
            add_random_value(out, seed, random_below(seed, 4) == 0 ? 4 : size / count * 9 / 10);
        }
        buf_add_char(out, kind < 3 ? ']' : '}');
    }
}

static void read_random_answer(uint64_t seed, struct vocabulary *vocabulary)
{
    struct buf payload = {0}, extra = {0};
    struct answer answer = {.code = random_below(&seed, 5) == 0 ? 502 : 0};
    if (answer.code != 0) {
        buf_add_string(&payload, "{\"code\":502,\"message\":");
        add_random_string(&payload, &seed, 300);
        buf_add_string(&payload, ",\"details\":");
    }
    add_random_value(&payload, &seed, random_below(&seed, 8000));
    buf_add_string(&payload, answer.code != 0 ? "}" : "");
    add_random_value(&extra, &seed, random_below(&seed, 2000));
    answer.payload = buf_span(&payload);
    answer.upstream = random_below(&seed, 6) == 0 ? buf_span(&extra) : SPAN_NONE;

    struct client c = client_of(&answer, 1 + random_below(&seed, 1500));
    c.options.format = (enum view_format)random_below(&seed, VIEW_COMPACT + 1);
    c.options.counter.model = (enum model)random_below(&seed, MODEL_GEMINI + 1);
    c.options.counter.vocabularies[ENCODING_CL100K] = random_below(&seed, 3) ? NULL : vocabulary;
    if (random_below(&seed, 10) == 0)
        c.options.write_cursor = NULL;
    read_answer(&c);
    buf_free(&payload);
    buf_free(&extra);
}

UNIT(the_pages_of_random_answers_rebuild_them_exactly)
{
    struct vocabulary *vocabulary = vocabulary_with(ENCODING_CL100K, "\":|,\"|th|the|  |{\"|\":\"");
    for (uint64_t seed = 0; seed < 600; seed++)
        read_random_answer(seed, vocabulary);
    vocabulary_free(vocabulary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_envelope_has_its_members_in_order),
        cmocka_unit_test(a_suspect_answer_gives_the_reason_within_the_budget),
        cmocka_unit_test(small_members_survive),
        cmocka_unit_test(an_envelope_that_just_fits_is_whole),
        cmocka_unit_test(strings_are_cut_between_characters),
        cmocka_unit_test(awkward_names_give_sound_pointers),
        cmocka_unit_test(what_cannot_be_cut_raises_the_minimum),
        cmocka_unit_test(deep_nesting_is_read_level_by_level),
        cmocka_unit_test(a_huge_error_keeps_its_code_and_the_start_of_its_message),
        cmocka_unit_test(huge_metadata_is_cut_apart_from_the_data),
        cmocka_unit_test(a_cut_of_an_answer_that_is_not_stored_says_so),
        cmocka_unit_test(pages_are_full),
        cmocka_unit_test(forged_positions_stay_within_the_answer),
        cmocka_unit_test(the_pages_of_random_answers_rebuild_them_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
