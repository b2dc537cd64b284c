/* Which tools are taken to write, and what that does to their lifetimes. */
#include "config/tool_name.h"
#include "tests/unit/config/load.h"

static void assert_all_mean(const char *names, enum name_meaning expected)
{
    for (struct span rest = span_of(names); rest.n > 0;) {
        char *name = span_dup(span_cut(&rest, ' '));
        if (tool_name_read(name).meaning != expected)
            fail_msg("%s means %d", name, (int)tool_name_read(name).meaning);
        free(name);
    }
}

UNIT(names_in_any_spelling)
{
    assert_all_mean(
        "write_query createRecord db.insert DELETE_ROW HTTPPost file-upload createrecord "
        "bulkinsert deletes_file addrow setvalue v2/users/update unlink_file block_user "
        "get_or_create findAndReplace getorcreate search_replace list_add todo_list_add "
        "git_commit browser_click run_migration_and_save",
        NAME_WRITES);
    assert_all_mean("query run db_query executeSQL bash api_request 42", NAME_OPEN);
    assert_all_mean("get_run read_query list_commits getUpdates search_posts get_a_and_b",
                    NAME_READS);
    assert_all_mean("weather tip_jar triage_ticket find_commit git_fetch "
                    "blockchain_address_balance blockchain_status identify_address_clusters "
                    "openwebui_entity_viz_tool chain_height latest_block user_settings "
                    "directory_tree git_log region_info",
                    NAME_SILENT);
}

UNIT(names_of_real_servers)
{
    assert_all_mean("slack_post_message chat.postMessage conversations.kick slack_message_user "
                    "gmail_label_thread jira_log_work reprioritize_sub_issue API-patch-page "
                    "kubectl_rollout cordon_node hset lpush flushall chmod browser_uncheck "
                    "list_items_add cache_get_or_set redis_get_delete",
                    NAME_WRITES);
    assert_all_mean("git kubectl kubectl_generic node_management browser_tabs mailing_list_join "
                    "apt_get_install_package view_update list_delete_item search_index_rebuild "
                    "lookup_table_create",
                    NAME_OPEN);
    assert_all_mean("slack_get_channel_history slack_list_channels github_get_issue "
                    "jira_issue_search issue_read kubectl_describe "
                    "show_create_table current_time get_wait_time",
                    NAME_READS);
    assert_all_mean("browser_wait_for waitFor sleep job_wait await_task get_or_wait read_until",
                    NAME_WAITS);
}

static uint64_t ttl_of(const char *text, const char *name, unsigned hints)
{
    struct config *config = LOAD(text);
    struct rule rule;
    rule_resolve(&rule, config, name, hints);
    uint64_t ttl_ms = rule.is_write ? UINT64_MAX - rule.ttl_ms : rule.ttl_ms;
    rule_free(&rule);
    config_free(config);
    return ttl_ms;
}

#define UNCACHED_WRITE UINT64_MAX
#define ALL "[endpoint *]\nttl = 1ms\n"

UNIT(the_operator_then_the_server_then_the_name)
{
    assert_int_equal(ttl_of(ALL, "run", HINT_NOTHING), UNCACHED_WRITE);
    assert_int_equal(ttl_of(ALL, "run", HINT_READ_ONLY), 1);
    assert_int_equal(ttl_of(ALL, "run", HINT_READ_ONLY | HINT_NOTHING), UNCACHED_WRITE);
    assert_int_equal(ttl_of(ALL, "get", HINT_READ_ONLY | HINT_WRITES), UNCACHED_WRITE);
    assert_int_equal(ttl_of(ALL "writes = off", "run", HINT_WRITES), 1);
    assert_int_equal(ttl_of(ALL "writes = on", "get", HINT_READ_ONLY), UNCACHED_WRITE);
    assert_int_equal(ttl_of(ALL "[endpoint run]\nttl = 2ms", "run", HINT_WRITES), 2);
    assert_int_equal(ttl_of(ALL "[endpoint run]\nttl = 0", "run", 0), UNCACHED_WRITE);
    assert_int_equal(ttl_of(ALL "[watch w]\nendpoint = run", "run", 0), 1);
    assert_int_equal(ttl_of(ALL, "get", HINT_UNLISTED), 0);
}

UNIT(a_catch_all_caches_only_what_is_known_to_read)
{
    assert_int_equal(ttl_of(ALL, "tip_jar", HINT_NOTHING), UNCACHED_WRITE);
    assert_int_equal(ttl_of(ALL, "tip_jar", HINT_READ_ONLY), 1);
    assert_int_equal(ttl_of(ALL, "select_page", HINT_READ_ONLY), UNCACHED_WRITE);
    assert_int_equal(ttl_of(ALL, "wait_for", HINT_READ_ONLY), UNCACHED_WRITE);
    assert_int_equal(ttl_of(ALL, "now", HINT_NOTHING), 0);
    assert_int_equal(ttl_of(ALL, "get_current_time", HINT_READ_ONLY), 0);
    assert_int_equal(ttl_of(ALL, "read_process_output", HINT_READ_ONLY), 0);
    assert_int_equal(ttl_of(ALL, "next_event", HINT_READ_ONLY), 0);
    assert_int_equal(ttl_of(ALL, "get_local_time_for_city", HINT_READ_ONLY), 0);
    assert_int_equal(ttl_of(ALL, "optimize_search_index", HINT_NOTHING), UNCACHED_WRITE);
    assert_int_equal(ttl_of(ALL, "search_by_tag", HINT_NOTHING), 1);
    assert_int_equal(ttl_of(ALL, "list_time_zones", HINT_NOTHING), 1);
    assert_int_equal(ttl_of(ALL "writes = off", "get_time", HINT_NOTHING), 0);
}

UNIT(a_name_or_a_narrower_glob_is_the_operators_word)
{
    assert_int_equal(ttl_of("[endpoint tip_*]\nttl = 2ms", "tip_jar", HINT_NOTHING), 2);
    assert_int_equal(ttl_of("[endpoint get_*]\nttl = 2ms", "get_time", HINT_NOTHING), 2);
    assert_int_equal(ttl_of(ALL "[endpoint get_time]\nwrites = off", "get_time", 0), 1);
    assert_int_equal(ttl_of("[endpoint tip_*]\nttl = 2ms", "tip_delete", 0), UNCACHED_WRITE);
    assert_int_equal(ttl_of("[endpoint **]\nttl = 2ms", "tip_jar", 0), UNCACHED_WRITE);
}

UNIT(the_closer_of_ttl_and_read_ttl_wins)
{
    assert_int_equal(ttl_of(ALL "read_ttl = 2ms", "get", HINT_READ_ONLY), 2);
    assert_int_equal(ttl_of(ALL "read_ttl = 2ms", "get", HINT_NOTHING), 1);
    assert_int_equal(ttl_of(ALL "read_ttl = 2ms\n[endpoint get]\nttl = 0", "get", HINT_READ_ONLY),
                     0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_in_any_spelling),
        cmocka_unit_test(names_of_real_servers),
        cmocka_unit_test(the_operator_then_the_server_then_the_name),
        cmocka_unit_test(a_catch_all_caches_only_what_is_known_to_read),
        cmocka_unit_test(a_name_or_a_narrower_glob_is_the_operators_word),
        cmocka_unit_test(the_closer_of_ttl_and_read_ttl_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
