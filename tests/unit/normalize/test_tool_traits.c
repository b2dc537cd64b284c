/* What is read from a tool's definition. */
#include "tests/unit/normalize/answers.h"

static struct tool_traits traits(const char *tool)
{
    char *json = requoted(tool);
    struct tool_traits traits = tool_traits_of(span_of(json));
    free(json);
    return traits;
}

static void assert_reads_files(const char *name, const char *argument, bool expected)
{
    char *tool = xformat("{'name':'%s','inputSchema':{'properties':{'%s':{}}}}", name, argument);
    if (traits(tool).reads_files != expected)
        fail_msg("%s", tool);
    free(tool);
}

UNIT(any_schema_but_the_python_wrapper_makes_a_tool_typed)
{
    assert_true(traits("{'outputSchema':{'properties':{'content':{}}}}").typed);
    assert_true(traits("{'outputSchema':{'properties':{'result':{},'n':{}}}}").typed);
    assert_true(traits("{'outputSchema':{'type':'array'}}").typed);
    assert_false(traits("{'outputSchema':{'properties':{'result':{}}}}").typed);
    assert_false(traits("{'outputSchema':null}").typed);
}

UNIT(a_file_reader_is_known_by_its_name_arguments_or_description)
{
    static const char *const readers[] = {
        "read_text_file",      "readFile", "READ_FILE", "fs.read", "get_file_contents",
        "read-multiple-files", "readfile"};
    static const char *const others[] = {"get_profile", "get_file_info", "search_files",
                                         "write_file",  "read_query",    "list_directory",
                                         "thread_files"};
    for (size_t i = 0; i < COUNT(readers); i++)
        assert_reads_files(readers[i], "x", true);
    for (size_t i = 0; i < COUNT(others); i++)
        assert_reads_files(others[i], "x", false);
    assert_reads_files("cat", "path", true);
    assert_reads_files("view_note", "filePath", true);
    assert_reads_files("view_note", "profile", false);
    assert_true(traits("{'name':'a','description':'Returns the contents of a file.'}").reads_files);
    assert_false(
        traits("{'name':'a','description':'Returns a block. Logs to a file.'}").reads_files);
}

UNIT(an_app_is_known_by_its_meta)
{
    assert_true(traits("{'_meta':{'ui':{'visibility':['app']}}}").is_app_only);
    assert_false(traits("{'_meta':{'ui':{'visibility':['app','model']}}}").is_app_only);
    assert_true(traits("{'_meta':{'ui':{}}}").is_app);
    assert_true(traits("{'_meta':{'ui/resourceUri':'ui://a'}}").is_app);
    assert_false(traits("{'_meta':{'fastmcp':{}}}").is_app);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_schema_but_the_python_wrapper_makes_a_tool_typed),
        cmocka_unit_test(a_file_reader_is_known_by_its_name_arguments_or_description),
        cmocka_unit_test(an_app_is_known_by_its_meta),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
