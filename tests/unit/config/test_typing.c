/* Settings as people type them. */
#include "tests/unit/config/load.h"

#include "config/keys.h"
#include "config/redact.h"

#define U "[upstream]\n"

static void assert_command_is(const char *text, const char *expected)
{
    struct config *c = LOAD(text, WORDS("HOME=/h o", "TILDE=~/t", "TWO=a b"));
    assert_list_is(&c->upstream.command, expected);
    assert_list_is(&c->warnings, "");
    config_free(c);
}

static void assert_refused_with(struct source source, const char *message)
{
    struct buf errors = {0};
    assert_null(try_source(source, &errors));
    if (!span_contains(buf_span(&errors), message))
        fail_msg("%s\ngave: %s", source.text, buf_string(&errors));
    buf_free(&errors);
}

UNIT(a_tilde_is_the_home_directory)
{
    assert_command_is(U "command = ~/bin/python ~/server.py ~",
                      "/h o/bin/python|/h o/server.py|/h o");
    assert_command_is(U "command = a \"~/b c\" --d=~/e ~/\"f g\"",
                      "a|/h o/b c|--d=/h o/e|/h o/f g");
    assert_command_is(U "command = a '~/b' ~c d~/e f=g=~/h ${TILDE}", "a|~/b|~c|d~/e|f=g=~/h|~/t");

    struct config *c = LOAD(U "env = A=~/a:~/b:/c~/d\nenv = B=~\nenv = C=~x ~/y", WORDS("HOME=/h"));
    assert_list_is(&c->upstream.environment, "A=/h/a:/h/b:/c~/d|B=/h|C=~x ~/y|HOME=/h");
    config_free(c);
}

UNIT(quotes_around_a_whole_command_are_removed)
{
    assert_command_is(U "command = \"node server.js\"", "node|server.js");
    assert_command_is(U "command = 'node ~/s.js \"a b\"'", "node|/h o/s.js|a b");
    assert_command_is(U "command = \"/bin/sh -c 'a b'\"", "/bin/sh|-c|a b");
    assert_command_is(U "command = \"a b\" \"c d\"", "a b|c d");
    assert_command_is(U "command = \"'a b'\"", "a b");
    assert_command_is(U "command = \"${TWO}\"", "a b");
    assert_command_is(U "command = \"/it's\"", "/it's");
    assert_refused_with((struct source){U "command = [\"node\", \"s.js\"]"}, "is a JSON array");
}

UNIT(so_are_those_around_a_variable_a_header_and_arguments)
{
    struct config *c = LOAD(U "env = \"A=b c\"\nenv = B=\"d\"\nheader = 'X: \"y\"'\n"
                              "[watch w]\nendpoint = e\narguments = '{\"a\": 1}'");
    assert_list_is(&c->upstream.environment, "A=b c|B=\"d\"");
    assert_list_is(&c->upstream.header, "X: \"y\"");
    assert_string_equal(c->watches[0].arguments, "{\"a\": 1}");
    config_free(c);
}

UNIT(a_comment_may_follow_a_value_that_cannot_hold_one)
{
    assert_command_is(U "command = a 'b # c' d#e # it's a comment", "a|b # c|d#e");
    struct config *c = LOAD("[cache] ; it's [ours]\ndir = /it's # here\nmax_size = 1K #small\n" U
                            "env = A=b # c\nenv = \"B=d\" # e\n"
                            "[watch w] # tip\nendpoint = e # polled\n"
                            "arguments = {\"a\": \"\\\" # b\"} # c\nquery = a || ' # ' # d\n"
                            "[endpoint e]\nttl = 5m\t# one block\nkey_ignore = a, b ; c\n"
                            "description = \"a # b\" # c\nerror_match = a # b");
    const struct rule *rule = &c->sections[0].rule;
    assert_string_equal(c->cache.dir, "/it's");
    assert_int_equal(c->cache.max_size, 1024);
    assert_list_is(&c->upstream.environment, "A=b # c|B=d");
    assert_string_equal(c->watches[0].endpoint, "e");
    assert_string_equal(c->watches[0].arguments, "{\"a\": \"\\\" # b\"}");
    assert_string_equal(c->watches[0].query, "a || ' # '");
    assert_int_equal(rule->ttl_ms, 300000);
    assert_list_is(&rule->key_ignore, "a|b");
    assert_string_equal(rule->description, "a # b");
    assert_list_is(&rule->error_match, "a # b");
    config_free(c);
    assert_refused_with((struct source){"[cache]\ndir = /a #1"}, "seems to end in a comment");
    assert_refused_with((struct source){U "command = a ; b"}, "seems to end in a comment");
    assert_refused_with((struct source){"[endpoint e]\nttl = # none"}, "is empty");
}

UNIT(a_variable_without_braces_gets_a_hint)
{
    struct config *c =
        LOAD(U "command = python $HOME/s.py\nenv = A=$KEY\nenv = B=pa$sword", WORDS("KEY=s3cret"));
    assert_list_is(
        &c->warnings,
        "etc/f:2: command: $HOME is taken as text, since there is no shell (write ${HOME} or ~)|"
        "etc/f:3: env: $KEY is taken as text, since there is no shell (write ${KEY})");
    config_free(c);
    assert_command_is(U "command = bash -lc 'exec $HOME/s'", "bash|-lc|exec $HOME/s");
    assert_refused_with((struct source){U "command = a\ndirectory = $HOME/s"}, "write ${HOME}");
}

UNIT(a_clients_list_of_servers_is_recognized)
{
    static const char *const texts[] = {
        "{\"mcpServers\": {\"a\": {\"command\": \"b\"}}}",
        "\xef\xbb\xbf\r\n{\r\n  \"mcpServers\": {\r\n  }\r\n}\r\n",
        "// VS Code\n{\"servers\": {}}",
        "\"mcpServers\": {}",
        "[mcp_servers.a]\ncommand = \"b\"",
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        assert_refused_with((struct source){texts[i]}, "f:1: this is an MCP client's list");
    assert_refused_with((struct source){"{\"ttl\": 5}"}, "this is JSON");
}

UNIT(only_secrets_may_be_missing)
{
    struct source source = {"[server]\napi_key_file = ${CREDENTIALS_DIRECTORY}/key\n" U
                            "command = a\nenv = A=${KEY}\nenv = B=1"};
    assert_refused_with(source, "f:5: env: the value needs the environment variable KEY");
    source.flags.secrets_are_optional = true;
    struct config *c = load_source(source);
    assert_list_is(&c->skipped_keys, "api_key_file|env");
    assert_list_is(&c->upstream.environment, "B=1");
    assert_int_equal(c->warnings.count, 2);
    config_free(c);

    source.text = "[cache]\ndir = ${DIR}";
    assert_refused_with(source, "needs the environment variable DIR");
    source.text = "[server]\napi_key_file = misspelled";
    assert_refused_with(source, "No such file");
}

static void assert_redacted(const struct config *c, const char *line, bool is_cut,
                            const char *expected)
{
    struct buf out = {0};
    redact(&out, span_of(line), is_cut, &c->upstream.secrets);
    assert_span_is(buf_span(&out), expected);
    buf_free(&out);
}

UNIT(what_the_child_was_given_is_blanked)
{
    struct config *c = LOAD(U "command = ~/a --key=${A}\nenv = X=${B}${C}${D}${E}${NONE}",
                            WORDS("HOME=/home", "A=abcdef", "B=defghi", "C=1", "D=p\"w/d",
                                  "E=first\r\nsecond\n", "NONE="));
    assert_redacted(c, "/home: xabcdefx abcdef", false, "/home: x***x ***");
    assert_redacted(c, "abcdefghi.", false, "***.");
    assert_redacted(c, "debug=1 line 12", false, "debug=*** line 12");
    assert_redacted(c, "p\"w/d p\\\"w/d p%22w%2Fd", false, "*** *** ***");
    assert_redacted(c, "second", false, "***");
    assert_redacted(c, "key abcd", true, "key ***");
    assert_redacted(c, "key abcd", false, "key abcd");
    config_free(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tilde_is_the_home_directory),
        cmocka_unit_test(quotes_around_a_whole_command_are_removed),
        cmocka_unit_test(so_are_those_around_a_variable_a_header_and_arguments),
        cmocka_unit_test(a_comment_may_follow_a_value_that_cannot_hold_one),
        cmocka_unit_test(a_variable_without_braces_gets_a_hint),
        cmocka_unit_test(a_clients_list_of_servers_is_recognized),
        cmocka_unit_test(only_secrets_may_be_missing),
        cmocka_unit_test(what_the_child_was_given_is_blanked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
