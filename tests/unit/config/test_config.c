#include "tests/unit/config/load.h"

UNIT(an_empty_file_gives_the_defaults)
{
    struct config *c = LOAD("", WORDS("HOME=/h"));
    assert_string_equal(c->server.listen.host, "127.0.0.1");
    assert_int_equal(c->server.listen.port, 8800);
    assert_int_equal(c->server.max_request, 8 << 20);
    assert_int_equal(c->server.idle_timeout_ms, 300000);
    assert_int_equal(c->server.log_level, LEVEL_INFO);
    assert_null(c->server.api_key);
    assert_int_equal(c->upstream.command.count, 0);
    assert_int_equal(c->cache.max_size, 256 << 20);
    assert_string_equal(c->cache.dir, "/h/.cache/ergo-mcp-proxy");
    assert_string_equal(c->tokens.model_type, "claude");
    config_free(c);
}

UNIT(a_file_reads_the_same_however_it_was_saved)
{
    static const char *const texts[] = {
        "[server]\nmax_request = 2K\naccess_log = on\nidle_timeout = 2m\n",
        "\xef\xbb\xbf[server]\r\nmax_request=2048\r\n\r\naccess_log=on\r\nidle_timeout=120s",
        "# a\r[ SERVER ]\r\tMax_Request\t= 2 kb \r; b\rACCESS_LOG = On\ridle_timeout = 2M\r",
        "[server]\n\xc2\xa0max_request = \"2K\"\n[Server]\naccess_log='on'\nidle_timeout=120000ms",
    };
    for (size_t i = 0; i < COUNT(texts); i++) {
        struct config *c = LOAD(texts[i]);
        assert_int_equal(c->server.max_request, 2048);
        assert_int_equal(c->server.idle_timeout_ms, 120000);
        assert_true(c->server.access_log);
        config_free(c);
    }
}

UNIT(a_line_may_be_long)
{
    char *text = xformat("[upstream]\ncommand = %0100000d", 7);
    struct config *c = LOAD(text);
    assert_int_equal(strlen(c->upstream.command.items[0]), 100000);
    config_free(c);
    free(text);
}

UNIT(a_command_is_split_before_it_is_expanded)
{
    struct config *c = LOAD("[upstream]\ncommand = sh -c 'a \"b\"; c' \"d\\\"e\" f\\ g \"\" a\\d,e "
                            "--x=${V} $${V} $V a#b",
                            WORDS("V=1 '2 ${V}"));
    assert_list_is(&c->upstream.command,
                   "sh|-c|a \"b\"; c|d\"e|f g||a\\d,e|--x=1 '2 ${V}|${V}|$V|a#b");
    assert_false(c->upstream.forward_cancel);
    config_free(c);
}

UNIT(addresses_and_paths)
{
    struct config *c = LOAD("[server]\nlisten = [::1]:0\n[cache]\ndir = c\n"
                            "[tokens]\ncl100k_file = ~/a\no200k_file = \"/b #1\"",
                            WORDS("HOME=/h"));
    assert_string_equal(c->server.listen.host, "::1");
    assert_int_equal(c->server.listen.port, 0);
    assert_string_equal(c->cache.dir, "etc/c");
    assert_string_equal(c->tokens.cl100k_file, "/h/a");
    assert_string_equal(c->tokens.o200k_file, "/b #1");
    config_free(c);
}

UNIT(the_cache_directory_follows_the_environment)
{
    struct config *c = LOAD("", WORDS("HOME=/h", "XDG_CACHE_HOME=/x", "CACHE_DIRECTORY=/a:/b"));
    assert_string_equal(c->cache.dir, "/a");
    config_free(c);
    c = LOAD("", WORDS("HOME=/h", "XDG_CACHE_HOME=/x"));
    assert_string_equal(c->cache.dir, "/x/ergo-mcp-proxy");
    config_free(c);
    c = LOAD("", WORDS("XDG_CACHE_HOME=relative"));
    assert_int_equal(c->cache.dir[0], '/');
    config_free(c);
}

UNIT(http_values_take_the_form_that_is_compared)
{
    struct config *c =
        LOAD("[server]\nallow_origin = HTTPS://A.example:443/, http://b:81\n"
             "allow_host = A.example\n[upstream]\nurl = https://u/mcp\n"
             "header = X-A :b; c #d\nforward_header = X-Z x-b\nforward_header = X-B");
    assert_list_is(&c->server.allow_origin, "https://a.example|http://b:81");
    assert_list_is(&c->server.allow_host, "a.example");
    assert_list_is(&c->upstream.header, "X-A: b; c #d");
    assert_list_is(&c->upstream.forward_header, "x-b|x-z");
    assert_true(c->upstream.forward_cancel);
    config_free(c);
}

UNIT(flags_override_the_file)
{
    struct config *c =
        LOAD("[server]\nlisten = a:1\n[upstream]\nurl = http://u\nprotocol = sse",
             .flags = {.listen = "unix:s", .cache_dir = "${D}", .command = WORDS("a b", "${X}")});
    assert_null(c->server.listen.host);
    assert_string_equal(c->server.listen.path, "s");
    assert_string_equal(c->cache.dir, "${D}");
    assert_null(c->upstream.url);
    assert_list_is(&c->upstream.command, "a b|${X}");
    assert_list_is(&c->warnings,
                   "etc/f:5: protocol: has no effect, since the upstream is not a url");
    config_free(c);

    c = LOAD("[upstream]\ncommand = a\nforward_cancel = off", .flags.url = "http://u");
    assert_int_equal(c->upstream.command.count, 0);
    assert_false(c->upstream.forward_cancel);
    config_free(c);
}

UNIT(watches_have_their_own_keys)
{
    struct config *c = LOAD("[endpoint x]\ninvalidate_on = b\n[watch a]\nendpoint = e\nevery = 1s\n"
                            "[watch b]\nendpoint = f\narguments = {\"n\": \" #\"}");
    assert_int_equal(c->watch_count, 2);
    assert_int_equal(c->watches[0].every_ms, 1000);
    assert_string_equal(c->watches[0].arguments, "{}");
    assert_int_equal(c->watches[1].every_ms, 5000);
    assert_string_equal(c->watches[1].arguments, "{\"n\": \" #\"}");
    config_free(c);
}

UNIT(only_some_changes_need_a_restart)
{
    struct config *a = LOAD("[upstream]\ncommand = a b\nmax_response = 1M");
    struct config *b = LOAD("[server]\nlisten = a:1\napi_key = k\n[upstream]\ncommand = \"'a b'\"\n"
                            "max_response = 1024K\nmax_concurrent = 1\nenv = A=1\n"
                            "[cache]\nnamespace = n\nmax_size = 1G");
    struct buf names = {0};
    config_restart_keys(a, b, &names);
    assert_span_is(buf_span(&names), "listen, command, env, namespace");
    buf_free(&names);
    config_free(a);
    config_free(b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_file_gives_the_defaults),
        cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_line_may_be_long),
        cmocka_unit_test(a_command_is_split_before_it_is_expanded),
        cmocka_unit_test(addresses_and_paths),
        cmocka_unit_test(the_cache_directory_follows_the_environment),
        cmocka_unit_test(http_values_take_the_form_that_is_compared),
        cmocka_unit_test(flags_override_the_file),
        cmocka_unit_test(watches_have_their_own_keys),
        cmocka_unit_test(only_some_changes_need_a_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
