#include "tests/unit/config/load.h"

#include <unistd.h>

#define CHILD "[upstream]\ncommand = a b\n"
#define REMOTE "[upstream]\nurl = http://u\n"

/* Frees both. */
static bool same_upstream(struct config *a, struct config *b)
{
    bool same = memcmp(a->cache.identity, b->cache.identity, sizeof a->cache.identity) == 0;
    config_free(a);
    config_free(b);
    return same;
}

UNIT(the_child_gets_neither_systemds_variables_nor_the_servers)
{
    struct config *c = LOAD(
        "[server]\napi_key = ${KEY}${BOTH}\nlisten = unix:${HOME}/s\n" CHILD
        "env = A=1\nenv = A=2=3\nenv = BOTH=${BOTH}\nenv = EMPTY=",
        WORDS("KEY=k", "BOTH=b", "HOME=/h", "A=0", "NOTIFY_SOCKET=n", "LISTEN_FDS=1", "TERM=t"));
    assert_list_is(&c->upstream.environment, "A=2=3|BOTH=b|EMPTY=|HOME=/h|TERM=t");
    config_free(c);
}

UNIT(what_changes_with_each_start_does_not_count)
{
    assert_true(same_upstream(LOAD(CHILD, WORDS("A=1", "B=2", "SHLVL=1", "INVOCATION_ID=1")),
                              LOAD(CHILD, WORDS("B=2", "A=1", "XDG_SESSION_ID=7", "TMUX=x"))));
    assert_true(same_upstream(LOAD(CHILD "[server]\napi_key = ${K}", WORDS("K=1")),
                              LOAD(CHILD "[server]\napi_key = ${K}", WORDS("K=2"))));
    assert_true(same_upstream(LOAD(CHILD "env = A=1"),
                              LOAD("", WORDS("A=1"), {.command = WORDS("a", "b")})));
    assert_true(same_upstream(LOAD(REMOTE, WORDS("A=1")), LOAD(REMOTE, WORDS("A=2"))));
}

UNIT(another_token_node_or_program_is_another_upstream)
{
    assert_false(same_upstream(LOAD(CHILD, WORDS("CURSOR_API_KEY=1")),
                               LOAD(CHILD, WORDS("CURSOR_API_KEY=2"))));
    assert_false(same_upstream(LOAD(CHILD "env = TERM=a"), LOAD(CHILD "env = TERM=b")));
    assert_false(same_upstream(LOAD(CHILD), LOAD("[upstream]\ncommand = \"'a b'\"")));
    assert_false(same_upstream(LOAD(REMOTE), LOAD("[upstream]\nurl = http://v")));
    assert_false(same_upstream(LOAD(REMOTE "header = A: 1"), LOAD(REMOTE "header = A: 2")));
}

UNIT(the_directory_counts_however_it_was_reached)
{
    assert_int_equal(chdir("/dev"), 0);
    struct config *in_dev = LOAD(CHILD);
    assert_int_equal(chdir("/"), 0);
    assert_true(same_upstream(in_dev, LOAD(CHILD "directory = /dev/../dev/")));
    assert_false(same_upstream(LOAD(CHILD), LOAD(CHILD "directory = /dev")));
}

UNIT(a_namespace_takes_the_place_of_all_that)
{
    assert_true(
        same_upstream(LOAD(CHILD "[cache]\nnamespace = n"), LOAD(REMOTE "[cache]\nnamespace = n")));
    assert_false(
        same_upstream(LOAD(CHILD "[cache]\nnamespace = n"), LOAD(CHILD "[cache]\nnamespace = m")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_child_gets_neither_systemds_variables_nor_the_servers),
        cmocka_unit_test(what_changes_with_each_start_does_not_count),
        cmocka_unit_test(another_token_node_or_program_is_another_upstream),
        cmocka_unit_test(the_directory_counts_however_it_was_reached),
        cmocka_unit_test(a_namespace_takes_the_place_of_all_that),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
