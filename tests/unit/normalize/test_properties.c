/* What holds of every input, tried on seeded random ones. */
#include <stdio.h>

#include "normalize/view/view.h"
#include "tests/unit/normalize/answers.h"

#define ROUNDS 2000
#define PICK(seed, array) (array)[random_below(seed, COUNT(array))]

/* Each @ becomes a word, and each $ a number, that occurs nowhere else in the text. */
static const char *const lines[] = {"",
                                    "",
                                    "@: @",
                                    "@ @: $",
                                    "@ = $ @",
                                    "**@:** `@`",
                                    "**@: $**",
                                    "@:",
                                    "**@ @:**",
                                    "same: $.$",
                                    "- @",
                                    "- @: $%",
                                    "* @:",
                                    "• @ (@: $)",
                                    "+ **@**: @",
                                    "1. @: @",
                                    "1. @",
                                    "$. @:",
                                    "# @",
                                    "## @: @",
                                    "### @ (@) ##",
                                    "---",
                                    "===",
                                    "@ @ @ @ @ @: @",
                                    "| @ | @ |",
                                    "|---|---|",
                                    "| $ | @ \\| @ | @ |",
                                    "| @ |",
                                    "@ | @",
                                    "```",
                                    "```@",
                                    "- ```",
                                    "~~~ @ @",
                                    "{\"@\": [$, \"@\"]}",
                                    "[$]",
                                    "{",
                                    "\"@\": $",
                                    "}",
                                    "@: [",
                                    "]",
                                    "@ é@: @",
                                    "> @: @",
                                    "@://@/$",
                                    "@: @ @ @ @ @ @ @ @ @ @ @ @"};

/* The marks are numbered from here, so that each has four digits and none is part of another. */
enum { FIRST_MARK = 1000 };

/* Returns the number after that of the last mark. */
static unsigned add_text(struct buf *out, uint64_t *seed, const char *line_end)
{
    static const char *const indents[] = {"", "", "", "  ", "   ", "    ", "\t"};
    unsigned mark = FIRST_MARK;
    for (uint64_t n = 1 + random_below(seed, 25); n > 0; n--) {
        buf_add_string(out, PICK(seed, indents));
        for (const char *p = PICK(seed, lines); *p != '\0'; p++) {
            if (*p == '@' || *p == '$')
                buf_printf(out, *p == '@' ? "w%u" : "%u", mark++);
            else
                buf_add_char(out, *p);
        }
        buf_add_string(out, line_end);
    }
    return mark;
}

static void add_json(struct buf *compact, struct buf *spaced, uint64_t *seed, unsigned depth)
{
    static const char *const scalars[] = {"0",
                                          "-0",
                                          "1.10",
                                          "1E+2",
                                          "1e400",
                                          "0.000000000000000000001",
                                          "18446744073709551617",
                                          "true",
                                          "null",
                                          "\"\"",
                                          "\"a: 1\"",
                                          "\" \\\" \\/\"",
                                          "\"\\ud800\\u0000\"",
                                          "\"é \\u00e9\""};
    static const char *const spaces[] = {"", "", " ", "\r\n\t"};
    bool object = random_below(seed, 2) == 0, scalar = depth > 0 && random_below(seed, 6) <= depth;
    const char *opening = scalar ? PICK(seed, scalars) : object ? "{" : "[";
    buf_add_string(compact, opening);
    buf_printf(spaced, "%s%s", PICK(seed, spaces), opening);
    if (scalar)
        return;
    for (uint64_t i = 0, n = random_below(seed, 5); i < n; i++) {
        char name[] = {'"', (char)('a' + random_below(seed, 4)), '"', ':', '\0'};
        buf_printf(compact, "%s%s", i > 0 ? "," : "", object ? name : "");
        buf_printf(spaced, "%s%s%s", PICK(seed, spaces), i > 0 ? "," : "", object ? name : "");
        add_json(compact, spaced, seed, depth + 1);
    }
    buf_add_char(compact, object ? '}' : ']');
    buf_printf(spaced, "%c%s", object ? '}' : ']', PICK(seed, spaces));
}

static void assert_same_answer(const struct answer *answer, struct span body)
{
    struct normalized other = of_body(body);
    if (other.answer.code != answer->code || !span_equal(other.answer.payload, answer->payload))
        fail_msg("\n%.*s\ngave %.*s\n not %.*s", SPAN_ARG(body), SPAN_ARG(other.answer.payload),
                 SPAN_ARG(answer->payload));
    normalized_free(&other);
}

UNIT(every_word_and_number_is_in_the_data_under_a_name_of_its_own)
{
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;
        struct buf text = {0}, canonical = {0}, duplicate = {0};
        unsigned end = add_text(&text, &seed, "\n");
        struct normalized normalized = of_body(buf_span(&text));
        struct span data = normalized.answer.payload;
        for (unsigned mark = FIRST_MARK; mark < end; mark++) {
            char digits[16];
            snprintf(digits, sizeof digits, "%u", mark);
            if (!span_contains(data, digits))
                fail_msg("%s is lost from\n%s\nin %.*s", digits, buf_string(&text), SPAN_ARG(data));
        }
        assert_true(js_canonical(&canonical, data, NULL, 0, &duplicate));
        normalized_free(&normalized);
        buf_free(&text);
        buf_free(&canonical);
    }
}

UNIT(a_record_saved_on_windows_reads_the_same)
{
    /* Most of these jumbles are kept whole, so it takes many rounds to meet enough records. */
    unsigned records = 0;
    for (uint64_t round = 0; records <= ROUNDS / 2 && round < 20UL * ROUNDS; round++) {
        uint64_t seed = round, same_seed = round;
        struct buf clean = {0}, saved = {0};
        add_text(&clean, &seed, "\n");
        buf_add_string(&saved, "\xef\xbb\xbf\r\n");
        add_text(&saved, &same_seed, "\r\n");
        struct normalized normalized = of_body(buf_span(&clean));
        if (normalized.answer.format != FORMAT_TEXT) { /* prose keeps its line ends */
            assert_same_answer(&normalized.answer, buf_span(&saved));
            records++;
        }
        normalized_free(&normalized);
        buf_free(&clean);
        buf_free(&saved);
    }
    assert_true(records > ROUNDS / 2);
}

UNIT(json_comes_back_exact)
{
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;
        struct buf compact = {0}, spaced = {0}, quoted = {0};
        add_json(&compact, &spaced, &seed, 0);
        js_quote(&quoted, buf_span(&spaced));
        struct answer answer = {.payload = buf_span(&compact)};
        assert_same_answer(&answer, buf_span(&spaced));
        assert_same_answer(&answer, buf_span(&quoted));
        buf_free(&compact);
        buf_free(&spaced);
        buf_free(&quoted);
    }
}

UNIT(normalizing_an_envelope_changes_nothing)
{
    for (uint64_t round = 0; round < ROUNDS / 4; round++) {
        uint64_t seed = round;
        struct buf body = {0}, unused = {0};
        if (round % 2 == 0)
            add_text(&body, &seed, "\n");
        else
            add_json(&unused, &body, &seed, 1);
        struct normalized normalized;
        normalize_body(&normalized, buf_span(&body), round % 3 == 0 ? 409 : 200, &DEFAULT_RULES);
        struct view view;
        assert_int_equal(view_render(&view, &normalized.answer, &(struct render_options){0}),
                         VIEW_OK);
        assert_same_answer(&normalized.answer, buf_span(&view.text));
        normalized_free(&normalized);
        buf_free(&view.text);
        buf_free(&body);
        buf_free(&unused);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_word_and_number_is_in_the_data_under_a_name_of_its_own),
        cmocka_unit_test(a_record_saved_on_windows_reads_the_same),
        cmocka_unit_test(json_comes_back_exact),
        cmocka_unit_test(normalizing_an_envelope_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
