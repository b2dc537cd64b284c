/* Counts against the real tokenizers are in tests/e2e/tokens.test.js. */
#include "tests/unit/unit.h"

#include "tests/unit/view/ranks.h"

#define MERGES "bc|ab|aa|aaaa|  "

static size_t count_exactly(struct vocabulary *vocabulary, struct span text)
{
    return tokens_count(&(struct counter){MODEL_GPT_4, {vocabulary}}, text);
}

static void assert_refused(struct buf *file, const char *expected)
{
    struct buf why = {0};
    assert_null(vocabulary_new(ENCODING_CL100K, buf_span(file), &why));
    assert_span_is(buf_span(&why), expected);
    buf_free(&why);
    buf_free(file);
}

UNIT(dated_names_map_to_their_family)
{
    static const struct {
        const char *name;
        enum model model;
    } cases[] = {
        {"gpt-4o-2024-08-06", MODEL_GPT_4O}, {"gpt-4-0613", MODEL_GPT_4},
        {"gpt-4.1-mini", MODEL_GPT_4O},      {"GPT-3.5-turbo", MODEL_GPT_35},
        {"claude-3-5-sonnet", MODEL_CLAUDE}, {"llama3.1:8b", MODEL_LLAMA},
        {"mistral", MODEL_MISTRAL},          {"gemini-1.5-pro", MODEL_GEMINI},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        enum model model;
        assert_true(model_find(span_of(cases[i].name), &model, NULL));
        assert_int_equal(model, cases[i].model);
    }
}

UNIT(an_unknown_name_gets_the_known_ones)
{
    static const char *const names[] = {"", "gpt", "gpt-40", "claudette", "bert"};
    for (size_t i = 0; i < COUNT(names); i++) {
        enum model model;
        struct buf why = {0};
        assert_false(model_find(span_of(names[i]), &model, &why));
        assert_true(span_contains(buf_span(&why), "gpt-3.5, gpt-4, gpt-4o, mistral, llama"));
        buf_free(&why);
    }
}

UNIT(the_lowest_rank_merges_first_and_only_within_a_piece)
{
    struct vocabulary *vocabulary = vocabulary_with(ENCODING_CL100K, MERGES "|cd|a1");
    assert_int_equal(count_exactly(vocabulary, SPAN("abcd")), 3); /* a bc d, not ab cd */
    assert_int_equal(count_exactly(vocabulary, SPAN("a1")), 2);
    assert_int_equal(count_exactly(vocabulary, SPAN("ab\xff"
                                                    "ab\xc3")),
                     4);
    assert_int_equal(count_exactly(vocabulary, SPAN_NONE), 0);
    vocabulary_free(vocabulary);
}

UNIT(a_piece_may_be_of_any_length)
{
    enum { SIZE = 100003 };
    struct vocabulary *vocabulary = vocabulary_with(ENCODING_O200K, MERGES);
    char *text = xmalloc(SIZE);
    struct span all = {text, SIZE};
    memset(text, 'a', SIZE);
    assert_int_equal(count_exactly(vocabulary, all), SIZE / 4 + 2);
    memset(text, ' ', SIZE);
    assert_int_equal(count_exactly(vocabulary, all), SIZE / 2 + 1);
    free(text);
    vocabulary_free(vocabulary);
}

UNIT(a_vocabulary_serves_only_its_own_models)
{
    struct vocabulary *bytes = vocabulary_with(ENCODING_CL100K, "");
    for (enum model model = 0; model <= MODEL_GEMINI; model++) {
        size_t count = tokens_count(&(struct counter){model, {bytes}}, SPAN("the table"));
        assert_int_equal(count == 9, model == MODEL_GPT_35 || model == MODEL_GPT_4);
    }
    vocabulary_free(bytes);
}

UNIT(a_bom_crlf_and_blank_lines_change_nothing)
{
    struct buf file = {0};
    buf_add_string(&file, "\xef\xbb\xbf");
    add_ranks(&file, MERGES, " \r\n\r\n");
    struct vocabulary *vocabulary = vocabulary_new(ENCODING_CL100K, buf_span(&file), NULL);
    assert_int_equal(count_exactly(vocabulary, SPAN("aaaaaabc")), 3);
    vocabulary_free(vocabulary);
    buf_free(&file);
}

UNIT(a_bad_file_is_refused_with_line_and_cause)
{
    struct buf file = {0};
    assert_refused(&file, "no token for the byte 0x00; is the file complete?");
    buf_add_string(&file, "\n<html>\n");
    assert_refused(&file, "line 2: not a token in base64, a space and a rank");
    add_ranks(&file, "ab|ab", "\n");
    assert_refused(&file, "line 258: this token came before");
    add_ranks(&file, "ab", "\n");
    file.n -= 2;
    assert_refused(&file, "line 257: the ranks do not count up from 0; is the file complete?");
}

UNIT(the_estimate_takes_any_bytes)
{
    uint64_t seed = 1;
    for (size_t round = 0; round < 2000; round++) {
        size_t size = 1 + random_below(&seed, 24);
        char *text = xmalloc(size);
        for (size_t i = 0; i < size; i++)
            text[i] = (char)random_below(&seed, 256);
        struct counter counter = {(enum model)random_below(&seed, MODEL_GEMINI + 1)};
        assert_in_range(tokens_count(&counter, (struct span){text, size}), 1, 2 * size);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dated_names_map_to_their_family),
        cmocka_unit_test(an_unknown_name_gets_the_known_ones),
        cmocka_unit_test(the_lowest_rank_merges_first_and_only_within_a_piece),
        cmocka_unit_test(a_piece_may_be_of_any_length),
        cmocka_unit_test(a_vocabulary_serves_only_its_own_models),
        cmocka_unit_test(a_bom_crlf_and_blank_lines_change_nothing),
        cmocka_unit_test(a_bad_file_is_refused_with_line_and_cause),
        cmocka_unit_test(the_estimate_takes_any_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
