/* Who is let in. */
#include "tests/unit/config/load.h"

#include "proxy/frontend/guard.h"

static void assert_each(bool (*allows)(const struct server_config *, struct span),
                        const struct config *config, char *const *values, bool expected)
{
    for (; *values != NULL; values++)
        if (allows(&config->server, span_of(*values)) != expected)
            fail_msg("%s is %s", *values, expected ? "refused" : "allowed");
}

UNIT(a_host_is_an_address_or_a_name_that_is_listed)
{
    struct config *config = LOAD("[server]\nallow_host = proxy\nallow_host = chat.test:8443\n");
    assert_each(guard_allows_host, config,
                WORDS("localhost", "LOCALHOST.:80", "192.0.2.1:8800", "[::1]:8800", "Proxy:1",
                      "chat.test:8443"),
                true);
    assert_each(guard_allows_host, config,
                WORDS("", "chat.test", "chat.test:1", "localhost.test", "127.0.0.1.test", "[::1"),
                false);
    config_free(config);
}

UNIT(an_origin_is_loopback_or_listed)
{
    struct config *config = LOAD("[server]\nallow_origin = https://chat.test\n");
    assert_each(
        guard_allows_origin, config,
        WORDS("http://localhost:3000", "https://127.0.0.2", "http://[::1]:1", "https://CHAT.test"),
        true);
    assert_each(guard_allows_origin, config,
                WORDS("", "null", "http://chat.test", "https://chat.test:1", "http://192.0.2.1",
                      "file://localhost", "http://localhost@other.test"),
                false);
    config_free(config);
}

UNIT(only_a_bearer_has_a_key)
{
    assert_span_is(guard_bearer_key(SPAN("bearer   key")), "key");
    assert_null(guard_bearer_key(SPAN("Basic key")).p);
    assert_null(guard_bearer_key(SPAN_NONE).p);
}

static bool is_direct(const char *fields)
{
    struct http_request request;
    char *text = xformat("GET / HTTP/1.1\r\n%s\r\n\r\n", fields);
    http_request_init(&request, 0);
    http_request_feed(&request, span_of(text));
    assert_int_equal(request.state, HTTP_COMPLETE);
    bool result = guard_is_direct(&request, false);
    http_request_free(&request);
    free(text);
    return result;
}

UNIT(a_page_or_a_relay_is_not_direct)
{
    assert_true(is_direct("Host: localhost"));
    assert_true(is_direct("Host: localhost\r\nSec-Fetch-Site: none"));
    assert_false(is_direct("Host: localhost\r\nSec-Fetch-Site: same-origin"));
    assert_false(is_direct("Host: localhost\r\nx-forwarded-for: 192.0.2.1"));
    assert_false(is_direct("Host: 192.0.2.1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_is_an_address_or_a_name_that_is_listed),
        cmocka_unit_test(an_origin_is_loopback_or_listed),
        cmocka_unit_test(only_a_bearer_has_a_key),
        cmocka_unit_test(a_page_or_a_relay_is_not_direct),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
