/* The corners of the line reader. The main rules are tested through docs/envelope.md. */
#include "normalize/text/text.h"
#include "tests/unit/normalize/answers.h"

static void reads(const char *text, const char *data)
{
    struct normalized normalized = of_body(span_of(text));
    assert_json_is(normalized.answer.payload, data);
    normalized_free(&normalized);
}

static void assert_whole(struct span text)
{
    struct normalized normalized = of_body(text);
    struct buf scratch = {0};
    struct span kept = js_text(js_get(normalized.answer.payload, "_text"), &scratch);
    if (!span_equal(kept, text) || normalized.answer.format != FORMAT_TEXT)
        fail_msg("taken apart: %.*s", SPAN_ARG(normalized.answer.payload));
    buf_free(&scratch);
    normalized_free(&normalized);
}

UNIT(keys_lose_their_marks)
{
    reads("**A:** 1\n**B**: 2\n**C: 3**\n*D:* 4\n`e`: 5\n__F:__ 6\n[g]: 7\nH : 8",
          "{'a':1,'b':2,'c':3,'d':4,'e':5,'f':6,'g':7,'h':8}");
    reads("📦 Box (No: 1): a\nВЫСОТА: b\nTop 1,000: c\n🚀: d",
          "{'box_no_1':'a','высота':'b','top_1000':'c','🚀':'d'}");
    reads("Key AbCdEfGhIjKlMnOpQrSt: 1\nAbCdEfGhIjKlMnOpQrS: 2",
          "{'key_AbCdEfGhIjKlMnOpQrSt':1,'abcdefghijklmnopqrs':2}");
}

UNIT(a_key_keeps_the_sign_of_its_number)
{
    reads("- ≥ 1,000 ERG: b\n- -5%: c\n- +5%: d", "{'≥1000_erg':'b','-5':'c','+5':'d'}");
    reads("| <1 | >1 |\n|-|-|\n| 2 | 3 |", "{'_table':[{'<1':2,'>1':3}]}");
}

UNIT(not_every_colon_closes_a_key)
{
    reads("- one two three four five six: x\n- 10:30: tea\n- [a](http://b): c\n- [x] Done: yes\n"
          "- `a: b`\n- std::map",
          "{'_items':['one two three four five six: x','10:30: tea','[a](http://b): c',"
          "'[x] Done: yes','a: b','std::map']}");
}

UNIT(no_name_is_given_twice)
{
    reads("a_3: 0\na: 1\na: 2\na: 3\na_2: 4\na_02: 5",
          "{'a_3':0,'a':1,'a_2':2,'a_4':3,'a_2_2':4,'a_02':5}");
    reads("a: 1\n{\"\\u0061\": 2, \"_text\": 3}\nwords",
          "{'a':1,'a_2':2,'_text':3,'_text_2':'words'}");
}

UNIT(a_label_holds_what_lies_beneath_it)
{
    reads("N: 0\n\nIn:\nA: 1\nOut:\n- x\n\nB: 2", "{'n':0,'in':{'a':1},'out':['x'],'b':2}");
    reads("- A:\n  - x\n- B:\n- C: 1", "{'a':['x'],'b':'','c':1}");
    reads("N: 0\nL:\n1. x\n\n• B: 2", "{'n':0,'l':['x'],'b':2}");
    reads("N: 0\nAbout:\nplain words\nB: 2", "{'n':0,'about':{'_text':'plain words'},'b':2}");
    reads("N: 0\nT:\n| a |\n|-|\n| 1 |\nB: 2", "{'n':0,'t':[{'a':1}],'b':2}");
    reads("N: 0\n---\nDay:\nA: 1\n---\nB: 2", "{'n':0,'day':{'a':1},'b':2}");
    reads("N: 0\nE:\n{}\nJ: [\n 1\n]\nS: [1]", "{'n':0,'e':{},'j':[1],'s':'[1]'}");
}

UNIT(items_nest_and_keep_odd_numbers)
{
    reads("- a\n  - b\n    more\n- 5 kg",
          "{'_items':[{'_text':'a','_items':['b\\nmore']},{'value':5,'unit':'kg'}]}");
    reads("1. x\n- A: 1\n2. Sub:\n   B: 2", "{'_items':[{'_text':'x','a':1},{'sub':{'b':2}}]}");
    reads("- ```c\n  x\n  ```\n- y", "{'_items':[{'_code':{'language':'c','text':'x'}},'y']}");
    reads("1. a\n1. b\n2) c\n2024. d", "{'_items':['a','b','c',{'_number':2024,'_text':'d'}]}");
}

UNIT(a_templates_indentation_changes_nothing)
{
    reads("A: 1\n    B: 2\n    L:\n    - x\n- y\n    C: 3", "{'a':1,'b':2,'l':['x','y'],'c':3}");
    reads("1. a\n    2. b\n    3. c", "{'_items':['a','b','c']}");
    reads("  # T\n  ```\n  a\n    b\n  ```",
          "{'_title':'T','_code':{'language':'','text':'a\\n  b'}}");
}

UNIT(a_wrapped_sentence_stays_together)
{
    reads("- Note: this sentence runs on for so long that its writer had to\n  wrap it\n- B: 2",
          "{'note':'this sentence runs on for so long that its writer had to\\nwrap it','b':2}");
}

UNIT(headings_title_only_what_they_cover)
{
    reads("# A\n# B", "{'a':{'_title':'A'},'b':{'_title':'B'}}");
    reads("## A ##\n\n# B", "{'a':{'_title':'A'},'b':{'_title':'B'}}");
    reads("Top\n===\n\n[C#](x)\n---\n## :",
          "{'_title':'Top','c':{'_title':'[C#](x)'},':':{'_title':':'}}");
    reads("**Sum:**\nA: 1", "{'_title':'Sum','a':1}");
}

UNIT(ragged_input_loses_nothing)
{
    reads("a | a | % |  |\n-|-\n1|2|3|4|5",
          "{'_table':[{'a':1,'a_2':2,'%':3,'_column':4,'_extra':[5]}]}");
    reads("| A | B |\n|---|---|", "{'_table':[],'_columns':['A','B']}");
    reads("````md\n```\nx\n", "{'_code':{'language':'md','text':'```\\nx'}}");
    reads("```json\n{broken\n```", "{'_code':{'language':'json','text':'{broken'}}");
    reads("K\xff: a\xc3\nK\xfe: b", "{'k\uFFFD':'a\uFFFD','k\uFFFD_2':'b'}");
    reads("\"A: \\ud800\\u0000\"", "{'a':'\uFFFD\\u0000'}");
    reads("", "null");
}

UNIT(what_is_no_record_stays_whole)
{
    static const char *const texts[] = {
        "One line.\r\nAnother: with a colon.\r\nA third.\r\n",
        "  <?xml version=\"1.0\"?>\nA: 1\nB: 2",
        "#!/bin/sh\n# Usage: x\n",
        "/*\n * One\n * Two\n */\nint x;\n",
        "# add\ndef add(a, b):\n    return a + b\n",
        "--- a\n+++ b\n@@ -1 +1 @@\n- old\n+ new\n",
        "2031-01-02 03:04:05 db: up\n2031-01-02 03:04:06 db: down\n",
        "for x in y:\n    total = total + x\n",
        "Usage\n~~~~~\nCall it.\n",
        "INFO db: up\nWARN db: slow\n",
        "{\n  \"cut\": [\n    {\"a\": 1}\n  ],\n  \"short\": ",
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_whole(span_of(texts[i]));
}

UNIT(items_are_never_merged)
{
    static const char *const texts[] = {
        "users:\n  - name: a\n  - name: b\n    admin: true",
        "Users:\n- name: a\n- name: b",
        "Name: a\nAge: 1\nName: b\nAdmin: true",
        "Name: a\n\nName: b\nAdmin: true",
        "Name: a\n---\nName: b\nAdmin: true",
        "[server]\nhost = a\nport = 1",
        "Alice\nRole: admin\nBob\nShell: zsh",
        "Group: a\n- x\nTeam: b\n- y",
        "1. a\n2. b\n\n1. c",
        "{\"a\": 1}\n{\"b\": 2}",
        "a: 1\n# about b\nb: 2",
        "---\ntitle: a\n---\n# Post\nWords.",
        "- old\n+ new",
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_whole(span_of(texts[i]));
    reads("Outputs: 1\n\nOutputs:\n1. a", "{'outputs':1,'outputs_2':['a']}");
    reads("• Name: a\n• Note: b\nName: c", "{'name':'a','note':'b','name_2':'c'}");
}

UNIT(paths_and_identifiers_are_never_altered)
{
    static const char *const keys[] = {"pkg/Mod_1.py:3",
                                       "src/main",
                                       "/etc/a-rather-long-name",
                                       "README.md",
                                       "C:\\x",
                                       "10.0.0.1",
                                       "maxRetries",
                                       "MAX_SIZE",
                                       "runs-on",
                                       "Content-Type",
                                       "_id",
                                       "-x",
                                       "--force",
                                       "$HOME",
                                       "#port",
                                       "C++",
                                       "a@b",
                                       "2031-03-09",
                                       "`Foo`",
                                       "- **a.b**",
                                       "pod web-7f9c",
                                       "Jan app[12]",
                                       "MemFree: 1\nMemTotal"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        char *text = xformat("%s: 1\nSize: 2", keys[i]);
        assert_whole(span_of(text));
        free(text);
    }
    assert_whole(SPAN("| userId | n |\n|-|-|\n| 1 | 2 |"));
    assert_whole(SPAN("PORT = 80\nHOST = a"));
    reads("In/Out: 1\nE-mail: 2\n24-hour volume: 3\nPrice (USD/ERG): 4\nErgoTree: 5\nTop 0.5%: 6",
          "{'in_out':1,'e_mail':2,'24_hour_volume':3,'price_usd_erg':4,'ergotree':5,'top_0_5':6}");
    reads("Skip: **/dist/**\nPorts: 80,443", "{'skip':'**/dist/**','ports':'80,443'}");
}

UNIT(indentation_with_a_meaning_is_never_dropped)
{
    static const char *const texts[] = {
        "- A: 1\n  Sub:\n  - x\n- B: 2", "eth0: up\n    mtu: 1500\nlo: up", "Disk: a\n  Size: 1",
        "12:    return x\n13: pass",     "Run: |\n  make\nDone: yes",       "all: a\n\tcc a.c",
        "# Tree\nroot\n  Leaf one",
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_whole(span_of(texts[i]));
}

UNIT(a_lone_carriage_return_ends_a_line)
{
    reads("Name: a\rCount: 2\r", "{'name':'a','count':2}");
    reads("# T\r\r- a\r- b\r\n", "{'_title':'T','_items':['a','b']}");
    assert_whole(SPAN("Some words\rand more\r"));
}

UNIT(a_status_or_a_name_is_not_a_quantity)
{
    reads("Status: 200 OK\nReply: 403 Forbidden\nAddress: 12 Elm\nFee: 200 ERG\nRows: 3 created",
          "{'status':'200 OK','reply':'403 Forbidden','address':'12 Elm',"
          "'fee':{'value':200,'unit':'ERG'},'rows':{'value':3,'unit':'created'}}");
}

UNIT(names_keep_their_spelling)
{
    static const char *const listings[] = {
        "Ann: admin\nBob: viewer",
        "Count: 2\n\nUsers:\n- **Ann**: admin\n- **Bob**: viewer\n\nTotal: 2",
        "Ann Lee: admin\nBob Ito: viewer", "Oslo: 3\nRome: 18\nLima: 14", "USD: 1.08\nGBP: 0.85"};
    for (size_t i = 0; i < COUNT(listings); i++)
        assert_whole(span_of(listings[i]));
    reads("Role: admin\nShell: zsh", "{'role':'admin','shell':'zsh'}");
    reads("Peers: 3\nIndexed: 4\nBehind: 0", "{'peers':3,'indexed':4,'behind':0}");
}

UNIT(digits_that_name_something_stay_a_string)
{
    reads("Chat: -1001234567890123456\nPhone: 5551234567\nCountry code: +44\nRelease: "
          "22.04\nChange: +3",
          "{'chat':'-1001234567890123456','phone':'5551234567','country_code':'+44','release':'22."
          "04','change':3}");
}

UNIT(a_document_is_told_from_a_report)
{
    static const char *const documents[] = {
        "# Notes\n- Call Bob about the lease\n- Rest",
        "1. Open\n2. Save",
        "Step 1: Open the lid\nStep 2: Pour the water",
        "# Idea\n\nBuy a boat\n\nBudget: 5000",
        "Subject: Lunch\nFrom: Ann\n\nShall we meet at noon tomorrow by the river?",
        "# FAQ\nQ: How do I sign in?\nA: Use the button.",
        "**Summary**\n\nThe disk was full for an hour.\n\n- Add an alert\n- Grow it"};
    static const char *const reports[] = {
        "Found 2 rows.\nA: 1\nB: 2",
        "# Token\n- Name: a\n- Description: A coin for us all.\n- Supply: 5",
        "Owner: pool\nTokens:\n- 2000 Noodle Coin (ID: 07...)\n- 7 Lucky Old Dog (ID: be...)"};
    for (size_t i = 0; i < COUNT(documents); i++)
        assert_true(text_is_document(span_of(documents[i])));
    for (size_t i = 0; i < COUNT(reports); i++)
        assert_false(text_is_document(span_of(reports[i])));
}

UNIT(a_record_may_use_the_words_of_code)
{
    reads("package name: a\nreturn value: f(x)", "{'package_name':'a','return_value':'f(x)'}");
    reads("INFO: 1,200\nERROR: 3", "{'info':1200,'error':3}");
}

UNIT(json_is_text_past_its_depth_limit)
{
    for (size_t depth = 400; depth <= 100000; depth = depth == 400 ? 401 : depth * 10) {
        struct buf text = {0};
        add_repeated(&text, "[\n", depth);
        add_repeated(&text, "]\n", depth);
        struct normalized normalized = of_body(buf_span(&text));
        assert_int_equal(normalized.answer.format, depth == 400 ? FORMAT_JSON : FORMAT_TEXT);
        if (depth > 400)
            assert_whole(buf_span(&text));
        normalized_free(&normalized);
        buf_free(&text);
    }
}

/* Normalizes the text, frees it, and checks how its data ends. */
static void assert_data_ends(struct buf *text, const char *end)
{
    struct normalized normalized = of_body(buf_span(text));
    struct span data = normalized.answer.payload;
    assert_json_is(span_after(data, data.n - strlen(end)), end);
    assert_true(data.n < 10 * text->n);
    normalized_free(&normalized);
    buf_free(text);
}

UNIT(large_shapes_keep_their_size)
{
    struct buf text = {0};
    add_repeated(&text, "k: 1\n", 100000);
    assert_data_ends(&text, "'k_99999':1,'k_100000':1}");

    add_repeated(&text, "|c", 5000);
    buf_add_string(&text, "\n|-|\n");
    add_repeated(&text, "|7", 5000);
    assert_data_ends(&text, "'c_5000':7}]}");

    add_repeated(&text, "x", 20000);
    buf_add_string(&text, "|y\n-|-\n");
    add_repeated(&text, "1|2\n", 5000);
    assert_data_ends(&text, "xxx','y']}");

    for (int depth = 0; depth < 600; depth++)
        buf_printf(&text, "%*s- %d\n", 2 * depth, "", depth);
    buf_add_string(&text, "- last");
    assert_whole(buf_span(&text));
    buf_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_lose_their_marks),
        cmocka_unit_test(a_key_keeps_the_sign_of_its_number),
        cmocka_unit_test(not_every_colon_closes_a_key),
        cmocka_unit_test(no_name_is_given_twice),
        cmocka_unit_test(a_label_holds_what_lies_beneath_it),
        cmocka_unit_test(items_nest_and_keep_odd_numbers),
        cmocka_unit_test(a_templates_indentation_changes_nothing),
        cmocka_unit_test(a_wrapped_sentence_stays_together),
        cmocka_unit_test(headings_title_only_what_they_cover),
        cmocka_unit_test(ragged_input_loses_nothing),
        cmocka_unit_test(what_is_no_record_stays_whole),
        cmocka_unit_test(items_are_never_merged),
        cmocka_unit_test(paths_and_identifiers_are_never_altered),
        cmocka_unit_test(indentation_with_a_meaning_is_never_dropped),
        cmocka_unit_test(a_lone_carriage_return_ends_a_line),
        cmocka_unit_test(a_status_or_a_name_is_not_a_quantity),
        cmocka_unit_test(names_keep_their_spelling),
        cmocka_unit_test(digits_that_name_something_stay_a_string),
        cmocka_unit_test(a_document_is_told_from_a_report),
        cmocka_unit_test(a_record_may_use_the_words_of_code),
        cmocka_unit_test(json_is_text_past_its_depth_limit),
        cmocka_unit_test(large_shapes_keep_their_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
