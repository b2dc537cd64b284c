/* A cut value gets back what its schema requires, and no more. */
#include "normalize/conform.h"
#include "tests/unit/normalize/answers.h"

static void conforms_with(struct span note, const char *schema, const char *whole, const char *cut,
                          const char *expected)
{
    char *texts[] = {requoted(schema), requoted(whole), requoted(cut)};
    struct buf out = {0};
    conform_cut(&out, span_of(texts[0]), span_of(texts[1]), span_of(texts[2]), note);
    assert_json_is(buf_span(&out), expected);
    buf_free(&out);
    for (size_t i = 0; i < COUNT(texts); i++)
        free(texts[i]);
}

static void conforms(const char *schema, const char *whole, const char *cut, const char *expected)
{
    conforms_with(SPAN_NONE, schema, whole, cut, expected);
}

UNIT(a_cut_is_noted_where_the_schema_has_room)
{
    const struct span note = SPAN("\"N\"");
    const char *whole = "{'a':'xy','b':'xy'}", *cut = "{'a':'x','b':'x'}";
    conforms_with(note, "", whole, whole, whole);
    conforms_with(note, "", whole, cut, "{'a':'x','b':'x','_cut':'N'}");
    conforms_with(note, "{'additionalProperties':{'type':'string'}}", whole, cut,
                  "{'a':'x\\n[N]','b':'x'}");
    conforms_with(note, "{'maxProperties':2,'properties':{'a':{'maxLength':2}}}", whole, cut,
                  "{'a':'x','b':'x\\n[N]'}");
    conforms_with(note, "", "[1,2]", "[1]", "[1]");
}

UNIT(a_cut_that_breaks_nothing_stays)
{
    conforms("", "{'a':'xyz','b':[1,2],'c':3}", "{'a':'x','b':[1]}", "{'a':'x','b':[1]}");
    conforms("{'items':{'type':'string'}}", "['ab','cd']", "['a']", "['a']");
}

UNIT(required_members_and_minimum_sizes_come_back)
{
    conforms("{'required':['c','d']}", "{'a':1,'b':2,'c':3,'d':'xy'}", "{'a':1}",
             "{'a':1,'c':3,'d':''}");
    conforms("{'minItems':2,'items':{'required':['n']}}", "[{'n':1},{'s':'x','n':2},{'n':3}]",
             "[{}]", "[{'n':1},{'n':2}]");
    conforms("{'minProperties':2}", "{'a':1,'b':2,'c':3}", "{}", "{'a':1,'b':2}");
    conforms("{'minLength':3}", "'é\\ud83d\\ude00\\nxyz'", "''", "'é\\ud83d\\ude00\\n'");
}

UNIT(a_value_that_a_cut_could_invalidate_stays_whole)
{
    conforms("{'additionalProperties':{'format':'uri'}}", "{'a':'x:y','b':'x:z'}", "{'a':'x'}",
             "{'a':'x:y'}");
    conforms("{'uniqueItems':true}", "['ab','ac','ad']", "['a','a']", "['ab','ac']");
    conforms("{'contains':{'const':2}}", "[1,2]", "[1]", "[1,2]");
    conforms("{'$ref':'other.json'}", "[1,2]", "[1]", "[1,2]");
    conforms("", "['iVBORw0KGgoAAAANSUhEUg==']", "['[attachment 1]']",
             "['iVBORw0KGgoAAAANSUhEUg==']");
}

UNIT(references_and_branches_are_followed)
{
    conforms("{'$defs':{'n':{'required':['id'],'properties':{'next':{'anyOf':[{'$ref':'#/$defs/n'},"
             "{'type':'null'}]}}}},'allOf':[{'$ref':'#'},{'$ref':'#/$defs/n'}]}",
             "{'next':{'x':1,'id':2},'id':1}", "{'next':{}}", "{'next':{'id':2},'id':1}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cut_that_breaks_nothing_stays),
        cmocka_unit_test(a_cut_is_noted_where_the_schema_has_room),
        cmocka_unit_test(required_members_and_minimum_sizes_come_back),
        cmocka_unit_test(a_value_that_a_cut_could_invalidate_stays_whole),
        cmocka_unit_test(references_and_branches_are_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
