/* A cut value gets back what its schema requires, and no more. */
#include "normalize/conform.h"
#include "tests/unit/normalize/answers.h"

static void conforms(const char *schema, const char *whole, const char *cut, const char *expected)
{
    char *texts[] = {requoted(schema), requoted(whole), requoted(cut)};
    struct buf out = {0};
    conform_cut(&out, span_of(texts[0]), span_of(texts[1]), span_of(texts[2]));
    assert_json_is(buf_span(&out), expected);
    buf_free(&out);
    for (size_t i = 0; i < COUNT(texts); i++)
        free(texts[i]);
}

/* `expected` is NULL if there can be no room. */
static void widens(const char *schema, bool has_room_already, const char *expected)
{
    char *text = requoted(schema);
    struct buf out = {0};
    assert_int_equal(conform_allows_note(span_of(text)), has_room_already);
    assert_int_equal(conform_write_schema(&out, span_of(text)), expected != NULL);
    if (expected != NULL)
        assert_json_is(buf_span(&out), expected);
    buf_free(&out);
    free(text);
}

#define NOTE "'_proxy_note':{'type':'string'}"

UNIT(a_schema_gains_room_for_a_note)
{
    widens("{'type':'object'}", true, "{'type':'object','properties':{" NOTE "}}");
    widens("{'properties':{'a':{'properties':{}}},'additionalProperties':false}", false,
           "{'properties':{'a':{'properties':{}}," NOTE "},'additionalProperties':false}");
    widens("{'$ref':'#/$defs/r','$defs':{'s':{},'r':{'additionalProperties':false}}}", false,
           "{'$ref':'#/$defs/r','$defs':{'s':{},'r':{'additionalProperties':false,"
           "'properties':{" NOTE "}}},'properties':{" NOTE "}}");
    widens("{'maxProperties':2,'patternProperties':{'^x':false,'.':false},'properties':{}}", false,
           "{'maxProperties':3,'patternProperties':{'^x':false,"
           "'.':{'anyOf':[{'type':'string'},false]}},'properties':{" NOTE "}}");
    widens("{'properties':{" NOTE "}}", true, "{'properties':{" NOTE "}}");
    widens("{'type':'array'}", false, NULL);
    widens("{'$ref':'other.json'}", false, NULL);
}

static void notes(const char *object, const char *expected)
{
    char *text = requoted(object);
    struct buf out = {0};
    size_t replaced = conform_open_note(&out, span_of(text), SPAN("N."));
    buf_add_string(&out, text + replaced);
    assert_json_is(buf_span(&out), expected);
    buf_free(&out);
    free(text);
}

UNIT(a_note_comes_first_and_once)
{
    notes("{}", "{'_proxy_note':'N.'}");
    notes("{'a':1}", "{'_proxy_note':'N.','a':1}");
    notes("{'_proxy_note':'M.','a':1}", "{'_proxy_note':'N. M.','a':1}");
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
        cmocka_unit_test(a_schema_gains_room_for_a_note),
        cmocka_unit_test(a_note_comes_first_and_once),
        cmocka_unit_test(required_members_and_minimum_sizes_come_back),
        cmocka_unit_test(a_value_that_a_cut_could_invalidate_stays_whole),
        cmocka_unit_test(references_and_branches_are_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
