/* Envelopes, MCP results, failures and patterns. */
#include "tests/unit/normalize/answers.h"

#define TEXT(text) "{'type':'text','text':'" text "'}"

struct expected {
    int code;
    const char *payload, *upstream, *text, *blocks; /* all but `payload` are absent if NULL */
    bool no_cache, no_store;
    const char *layout;
};

/* Checks the answer, and frees it. */
static void assert_answer(struct normalized *got, struct expected expected)
{
    if (expected.payload != NULL)
        assert_json_is(got->answer.payload, expected.payload);
    if (got->answer.code != expected.code)
        fail_msg("expected code %d of %.*s", expected.code, SPAN_ARG(got->answer.payload));
    assert_json_is(got->answer.upstream, expected.upstream != NULL ? expected.upstream : "");
    assert_json_is(got->answer.text, expected.text != NULL ? expected.text : "");
    assert_json_is(got->answer.blocks, expected.blocks != NULL ? expected.blocks : "");
    assert_int_equal(got->no_cache, expected.no_cache);
    if (got->no_store != expected.no_store)
        fail_msg("no_store is %d for %.*s", got->no_store, SPAN_ARG(got->answer.payload));
    assert_json_is(got->answer.layout, expected.layout != NULL ? expected.layout : "");
    normalized_free(got);
}

/* With status 0, the input is an MCP result. It is freed first, as nothing may point into it. */
static void check(const char *input, int status, const struct normalize_rules *rules,
                  struct expected expected)
{
    struct normalized got;
    char *text = requoted(input);
    if (status == 0)
        normalize_result(&got, span_of(text), rules);
    else
        normalize_body(&got, span_of(text), status, rules);
    free(text);
    assert_answer(&got, expected);
}

#define BODY(input, status, ...)                                                                   \
    check(input, status, &DEFAULT_RULES, (struct expected){__VA_ARGS__})
#define RESULT(input, ...) BODY(input, 0, __VA_ARGS__)

UNIT(only_an_envelope_is_unwrapped)
{
    BODY("{'success':true,'data':'A: 1','error':null}", 200, 0, "'A: 1'");
    BODY("{'status':'ok','data':{'error':'x'},'metadata':2}", 200, 0, "{'error':'x'}", "2");
    BODY("{'success':true,'data':1,'meta':2,'metadata':3}", 200, 0, "1", "{'meta':2,'metadata':3}");
    static const char *const others[] = {"{'success':true,'data':1,'total':1}",
                                         "{'success':true,'status':'queued','data':1}",
                                         "{'success':1,'data':1}", "{'success':true,'error':null}",
                                         "{'success':true,'data':1,'data':2}"};
    for (size_t i = 0; i < COUNT(others); i++)
        BODY(others[i], 200, 0, others[i]);
}

UNIT(blocks_are_sorted_into_text_and_the_rest)
{
    RESULT("{'content':[]}", 0, "null");
    RESULT("{'content':'A: 1'}", 0, "{'a':1}");
    RESULT("{'content':[" TEXT("1.0") ",{'type': 'image', 'n': NaN}," TEXT("") "]}", 0,
           "[1.0,null]", .blocks = "[{'type':'image','n':'NaN'}]",
           .layout = "[{'type':'text'},{'type':'image'},{'type':'text'}]");
    RESULT("{'content':[" TEXT("no") "," TEXT("way") ",{'type':'audio'}],'isError':true}", 502,
           "{'code':502,'message':'no\\nway'}", .blocks = "[{'type':'audio'}]");
}

UNIT(text_is_kept_only_where_it_says_more)
{
    RESULT("{'content':[" TEXT("A: 1") "],'structuredContent':{'result':'A: 1'}}", 0, "{'a':1}");
    RESULT("{'content':[" TEXT("Hi") "],'structuredContent':{'result':'A: 1'}}", 0, "{'a':1}",
           .text = "'Hi'");
    RESULT(
        "{'content':[" TEXT("{\\'b\\': 4.3e-05, \\'a\\': \\'\\\\u00e9\\'}") "],"
                                                                            "'structuredContent':{'"
                                                                            "a':'é','b':0.000043}}",
        0, "{'a':'é','b':0.000043}");
    RESULT("{'content':[" TEXT("a") "," TEXT("10") "],'structuredContent':{'result':['a',1e1]}}", 0,
           "['a',1e1]");
    RESULT(
        "{'content':[" TEXT("9007199254740993") "],"
                                                "'structuredContent':{'result':9007199254740992}}",
        0, "9007199254740992", .text = "'9007199254740993'");
    RESULT("{'structuredContent':{'result':1,'more':2}}", 0, "{'result':1,'more':2}");
    RESULT("{'content':[" TEXT("Too late") "],'structuredContent':{'n':1},'isError':true}", 502,
           "{'code':502,'message':'Too late','details':{'n':1}}");
}

UNIT(wrap_keeps_text_as_it_came)
{
    const struct normalize_rules wrap = {.wrap = true};
    check("{'content':[" TEXT("[ 1 ]\\r\\n") "]}", 0, &wrap,
          (struct expected){0, "{'_text':'[ 1 ]\\r\\n'}"});
    check("{'content':[" TEXT("A: 1") "],'structuredContent':{'n':1}}", 0, &wrap,
          (struct expected){0, "{'_text':'A: 1','_json':{'n':1}}"});
    check("{'content':[" TEXT(" ") "],'structuredContent':{'n':1}}", 0, &wrap,
          (struct expected){0, "{'n':1}"});
}

UNIT(failures_that_claim_success_are_seen)
{
    static const char *const failures[] = {"{'success':false}",
                                           "{'status':'error'}",
                                           "{'error':true}",
                                           "{'error':0.1}",
                                           "{'error':['x']}",
                                           "Error: x",
                                           "error: x",
                                           "**Error:** x",
                                           "❌ Error: x",
                                           "Error saving it",
                                           "Error handling request: x",
                                           "Failed to connect\n2\n3\n4\n5",
                                           "KeyError: x",
                                           "An unexpected error occurred.",
                                           "'Error: quoted'",
                                           "\xef\xbb\xbf\r\nError: x"};
    static const char *const data[] = {
        "{'error':''}",        "{'error':-0.0e5}",
        "{'error':[]}",        "{'error':{}}",
        "{'error':false}",     "[{'error':'x'}]",
        "{'a':{'error':'x'}}", "Standard error",
        "Errors: 3",           "Error count: 3",
        "Error Rating: 3",     "Error: none\nRows: 2",
        "# Error: x",          "- Error: x",
        "Standard error: 2",   "Error handling is up to you: see below",
        "Failed tokens: 2"};
    for (size_t i = 0; i < COUNT(failures); i++) {
        BODY(failures[i], 200, 502);
        check(failures[i], 200, &(struct normalize_rules){0}, (struct expected){0});
    }
    for (size_t i = 0; i < COUNT(data); i++)
        BODY(data[i], 200, 0);
    check("{'success':false,'data':1}", 200, &(struct normalize_rules){0},
          (struct expected){0, "{'success':false,'data':1}"});
}

UNIT(failures_are_seen_however_they_are_phrased)
{
    static const char *const failures[] = {"❌ Gateway Error: the node did not answer",
                                           "⚠️ Database error: locked",
                                           "❌ **Gateway Error**\n\nno answer",
                                           "## ❌ Gateway Error\nno answer",
                                           "Error code: 500 - x",
                                           "gcc: error: no input",
                                           "🔴 **RPC Error**: x",
                                           "GitHub API error (500): x",
                                           "Gateway error: 502",
                                           "SQL Error [42P01]: x",
                                           "Upstream error - x",
                                           "Database error: 1045 the table is gone",
                                           "[ERROR] x",
                                           "[db] Error: x",
                                           "ERROR - x",
                                           "Error! x",
                                           "Internal Server Error",
                                           "Error 500 Internal",
                                           "requests.exceptions.SSLError: x",
                                           "Unhandled exception: x",
                                           "Network error while reading",
                                           "fatal: not a repository",
                                           "Sorry, an error occurred",
                                           "Something went wrong.",
                                           "There was an error reading it",
                                           "Request failed with status code 500",
                                           "Tool execution failed: x",
                                           "Could not connect to it",
                                           "Error: x\n    at a (a.js:1:1)\n3\n4\n5\n6",
                                           "{'ok':false,'n':1}",
                                           "{'error':7,'msg':'x','took':1}"};
    static const char *const data[] = {"Standard error: 0.3",
                                       "Mean squared error: 450",
                                       "Margin of error: ±3%",
                                       "Forecast error: 12 %",
                                       "Position error: 3 mm",
                                       "Fit error: 1.2e-3 (n = 4)",
                                       "Last error: reset\nUptime: 3",
                                       "Sync error: none",
                                       "Fix parse error: allow tabs",
                                       "Type I error: a false alarm",
                                       "No error: fine",
                                       "Failed: 2",
                                       "Error code: 0",
                                       "Memo: Error: none of ours",
                                       "Tests failed: 0",
                                       "Access denied: 3",
                                       "✅ Done",
                                       "{'value':2.5,'error':0.02}",
                                       "{'name':'g','error':1e-3}",
                                       "{'ok':true}",
                                       "{'status':'running'}"};
    for (size_t i = 0; i < COUNT(failures); i++)
        BODY(failures[i], 200, 502);
    for (size_t i = 0; i < COUNT(data); i++)
        BODY(data[i], 200, 0);
}

UNIT(what_may_be_a_failure_is_served_but_not_stored)
{
    static const char *const texts[] = {"{'status':'failed'}",
                                        "{'id':1,'state':'FAILED'}",
                                        "{'value':100,'error':2}",
                                        "{'data':null,'errors':['x']}",
                                        "Error: x\n2\n3\n4\n5\n6",
                                        "Build failed: see the log",
                                        "❌ No such city",
                                        "Could not find it",
                                        "Connection error.",
                                        "502 Bad Gateway",
                                        "Invalid API key",
                                        "Timeout",
                                        "Error"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        BODY(texts[i], 200, 0, .no_store = true);
        check(texts[i], 200, &(struct normalize_rules){0}, (struct expected){0});
    }
}

UNIT(content_is_not_searched_for_errors)
{
    const struct normalize_rules typed = {.detect_errors = true, .tool.typed = true};
    const struct normalize_rules files = {.detect_errors = true, .tool.reads_files = true};
    const char *file =
        "{'content':[" TEXT("Unable to go") "],'structuredContent':{'content':'Unable to go'}}";
    check(file, 0, &typed, (struct expected){0, "{'content':'Unable to go'}"});
    check("{'structuredContent':{'error':'#d32f2f'}}", 0, &typed, (struct expected){0});
    check("{'structuredContent':{'ok':false}}", 0, &typed, (struct expected){502});
    check("{'structuredContent':{'status':'failed'}}", 0, &typed,
          (struct expected){.no_store = true});
    check("{'content':[" TEXT("Error: x") "]}", 0, &typed, (struct expected){502});
    check("{'content':[" TEXT("Unable to go") "]}", 0, &files, (struct expected){.no_store = true});
    check("{'content':[" TEXT("Unable to go") "],'isError':true}", 0, &files,
          (struct expected){502});
    RESULT(file, 502);
}

UNIT(text_that_repeats_a_member_is_said_once)
{
    const struct normalize_rules wrap = {.wrap = true}, verbatim = {.verbatim = true};
    const char *file = "{'content':[" TEXT("A: 1") "],'structuredContent':{'content':'A: 1'}}";
    RESULT(file, 0, "{'content':'A: 1'}");
    check(file, 0, &wrap, (struct expected){0, "{'_text':'A: 1'}"});
    check("{'content':[" TEXT("a") "],'structuredContent':{'s':'a','n':1}}", 0, &wrap,
          (struct expected){0, "{'_text':'a','_json':{'n':1}}"});
    RESULT("{'content':[" TEXT("Two:") "," TEXT("[1, 2]") "],'structuredContent':{'ids':[1,2]}}", 0,
           "{'ids':[1,2]}", .text = "'Two:'");
    RESULT("{'content':[" TEXT("ids") "],'structuredContent':{'ids':1}}", 0, .text = "'ids'");
    check("{'content':[" TEXT("A: 1") "],'structuredContent':{'result':'A: 1'}}", 0, &verbatim,
          (struct expected){0, "{'result':'A: 1'}"});
}

#define IMAGE "{'type':'image','data':'iVBORw0KGgoAAAANSUhE\\/g==','mimeType':'image/png'}"

UNIT(base64_stays_in_its_block)
{
    const char *data = "{'a':[{'type':'image','data':'[attachment 1]','mimeType':'image/png'}]}";
    RESULT("{'content':[" IMAGE "],'structuredContent':{'a':[" IMAGE "]}}", 0, data,
           .blocks = "[" IMAGE "]");
    RESULT("{'structuredContent':{'a':[" IMAGE "]}}", 0, data, .blocks = "[" IMAGE "]");
    RESULT("{'content':[" TEXT("see\\niVBORw0KGgoAAAANSUhEUg==") ",{'type':'audio','data':'"
                                                                 "iVBORw0KGgoAAAANSUhEUg=='}]}",
           0, "{'_text':'see\\n[attachment 1]'}",
           .blocks = "[{'type':'audio','data':'iVBORw0KGgoAAAANSUhEUg=='}]");
}

UNIT(annotations_of_text_are_in_the_layout)
{
    RESULT("{'content':[{'type':'text','text':'1','annotations':{'audience': ['user']}}]}", 0, "1",
           .layout = "[{'type':'text','annotations':{'audience':['user']}}]");
    RESULT("{'content':[{'type':'audio'}," TEXT("1") "," TEXT("2") "]}", 0, "[1,2]",
           .blocks = "[{'type':'audio'}]",
           .layout = "[{'type':'audio'},{'type':'text','count':2}]");
    RESULT("{'content':[{'type':'text','text':'1','annotations':null}]}", 0, "1");
}

UNIT(the_code_comes_from_the_status_or_the_words)
{
    BODY("not found", 403, 403);
    BODY("oops", 500, 500);
    BODY("HTTP 410", 500, 410);
    BODY("Error: 422 Unprocessable Entity", 200, 422);
    BODY("Error: request failed with status code 429", 200, 429);
    BODY("Error reading block 404: reset by http://node:400/404", 200, 502);
    BODY("Error: status 4040", 200, 502);
    BODY("Error: 1 validation error for findArguments\ninput_value=Not found", 200, 400);
    BODY("Error: 1 validation error for findOutput", 200, 502);
    BODY("Error: ENOENT: no such file or directory, open /access denied", 200, 404);
    BODY("Error: Access denied - path outside allowed directories: /not_found", 200, 403);
    BODY("Error: [Errno 13] Permission denied: a.txt", 200, 403);
    BODY("Error: 403 Forbidden", 200, 403);
    BODY("Unknown tool: find", 200, 404);
    BODY("Error: the call timed out", 200, 504);
    BODY("Error: service unavailable", 200, 503);
    BODY("{'error':{'code':404,'message':'gone fishing'}}", 200, 404);
}

static void assert_message(const char *body, int status, const char *message)
{
    struct normalized got;
    normalize_body(&got, span_of(body), status, &DEFAULT_RULES);
    assert_true(js_is(js_get(got.answer.payload, "message"), message));
    normalized_free(&got);
}

UNIT(the_message_is_the_upstreams_words)
{
    assert_message("{\"detail\":\"No key\"}", 401, "No key");
    assert_message("{\"detail\":{\"message\":\"Unexpected\",\"error\":"
                   "\"500: {'message': 'it\\\\'s\\\\nbad'}\"}}",
                   500, "it's\nbad");
    assert_message("{\"detail\":[{\"loc\":[\"a\",0],\"msg\":\"x\"},{},{\"msg\":\"y\"}]}", 422,
                   "a.0: x; y");
    assert_message("{\"status\":\"error\",\"data\":{\"message\":\"deep\"}}", 200, "deep");
    assert_message("{\"error\": 17}", 200, "{\"error\":17}");
    assert_message("<h1>Bad Gateway</h1>\r\n", 502, "<h1>Bad Gateway</h1>");
    assert_message("", 503, "The upstream answered with HTTP status 503");
}

UNIT(json_rpc_errors_and_our_own_get_codes)
{
    static const struct {
        const char *error;
        int code;
    } cases[] = {{"{\"code\":-32602,\"message\":\"No.\"}", 400},
                 {"{\"code\":-32602,\"message\":\"Tool x not found\"}", 404},
                 {"{\"code\":-32601,\"message\":\"No.\"}", 404},
                 {"{\"code\":-32603,\"message\":\"No.\"}", 502}};
    struct normalized got;
    for (size_t i = 0; i < COUNT(cases); i++) {
        normalize_rpc_error(&got, span_of(cases[i].error));
        assert_span_is(js_get(got.answer.payload, "details"), cases[i].error);
        assert_answer(&got, (struct expected){cases[i].code});
    }
    normalize_failure(&got, 504, SPAN("too\nslow"));
    assert_answer(&got, (struct expected){504, "{'code':504,'message':'too\\nslow'}"});
}

UNIT(patterns_see_the_raw_text_and_give_up_in_time)
{
    struct buf why = {0}, long_word = {0};
    struct normalize_rules rules = {0};
    assert_false(patterns_add(&rules.error_match, "a(", &why));
    assert_span_is(buf_span(&why), "missing closing parenthesis at offset 2");

    patterns_add(&rules.error_match, "^nö|: 0}", &why);
    patterns_add(&rules.error_match, "\\w+[!?]", &why);
    patterns_add(&rules.no_cache_match, "none", &why);
    check("'nö'", 200, &rules, (struct expected){502});
    check("\xff{'n': 0}", 200, &rules, (struct expected){502});
    check("{'structuredContent':{'n': 0}}", 0, &rules, (struct expected){502});
    check("{'content':[" TEXT("1") "," TEXT("none") "]}", 0, &rules,
          (struct expected){.no_cache = true});
    check("some", 200, &rules, (struct expected){0});
    add_repeated(&long_word, "a", 100000);
    check(buf_string(&long_word), 200, &rules, (struct expected){.no_cache = true});

    patterns_free(&rules.error_match);
    patterns_free(&rules.no_cache_match);
    buf_free(&why);
    buf_free(&long_word);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_envelope_is_unwrapped),
        cmocka_unit_test(blocks_are_sorted_into_text_and_the_rest),
        cmocka_unit_test(text_is_kept_only_where_it_says_more),
        cmocka_unit_test(wrap_keeps_text_as_it_came),
        cmocka_unit_test(failures_that_claim_success_are_seen),
        cmocka_unit_test(failures_are_seen_however_they_are_phrased),
        cmocka_unit_test(what_may_be_a_failure_is_served_but_not_stored),
        cmocka_unit_test(content_is_not_searched_for_errors),
        cmocka_unit_test(text_that_repeats_a_member_is_said_once),
        cmocka_unit_test(base64_stays_in_its_block),
        cmocka_unit_test(annotations_of_text_are_in_the_layout),
        cmocka_unit_test(the_code_comes_from_the_status_or_the_words),
        cmocka_unit_test(the_message_is_the_upstreams_words),
        cmocka_unit_test(json_rpc_errors_and_our_own_get_codes),
        cmocka_unit_test(patterns_see_the_raw_text_and_give_up_in_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
