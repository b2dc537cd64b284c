/* Reading a request. Each is fed whole and in pieces of every size, which must change nothing. */
#include "tests/unit/unit.h"

#include "proxy/http/request.h"

enum { MAX_BODY = 16 };

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"

/* Returns the input that is left. */
static struct span feed(struct http_request *r, struct span input, size_t step)
{
    http_request_init(r, MAX_BODY);
    while (input.n > 0 && r->state != HTTP_COMPLETE && r->state != HTTP_REFUSED) {
        struct span piece = {input.p, input.n < step ? input.n : step};
        input = span_after(input, piece.n - http_request_feed(r, piece).n);
    }
    return input;
}

static void assert_refused(struct span input, size_t step, int status)
{
    struct http_request r;
    feed(&r, input, step);
    if (r.state != HTTP_REFUSED || r.status != status)
        fail_msg("got %d for %d, in pieces of %zu: %.80s", r.status, status, step, input.p);
    http_request_free(&r);
}

UNIT(a_request_ends_where_the_next_begins)
{
    static const struct {
        const char *text, *path, *query, *body;
        bool keep_alive;
    } cases[] = {
        {GET "\r\n", "/", "", "", true},
        {GET "Connection: close\r\n\r\n", "/", "", "", false},
        {GET "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n", "/", "", "", true},
        {"GET /a%20b?x=1?y HTTP/1.0\r\n\r\n", "/a%20b", "x=1?y", "", false},
        {"GET http://a:1/b?c HTTP/1.1\r\nHost: a\r\n\r\n", "/b", "c", "", true},
        {"POST /t HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}", "/t", "", "{}", true},
        {CHUNKED "1;x=y\r\n{\r\n1\r\n}\r\n0\r\nOrigin: trailer\r\n\r\n", "/", "", "{}", true},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char *input = xformat("%sGET /next", cases[i].text);
        for (size_t step = 1; step <= strlen(input); step++) {
            struct http_request r;
            assert_span_is(feed(&r, span_of(input), step), "GET /next");
            assert_int_equal(r.state, HTTP_COMPLETE);
            assert_span_is(r.path, cases[i].path);
            assert_span_is(r.query, cases[i].query);
            assert_span_is(buf_span(&r.body), cases[i].body);
            assert_int_equal(r.keep_alive, cases[i].keep_alive);
            assert_null(http_field(&r, "Origin").p);
            http_request_free(&r);
        }
        free(input);
    }
}

UNIT(what_two_servers_could_read_differently_is_refused)
{
    static const struct {
        const char *text;
        int status;
    } cases[] = {
        {"GET / HTTP/1.1\nHost: a\r\n\r\n", 400},
        {"GET / HTTP/1.1\r\n\r\n", 400},
        {"GET / HTTP/2.0\r\nHost: a\r\n\r\n", 505},
        {GET "\n", 400},
        {GET "Host: b\r\n\r\n", 400},
        {GET "A: b\r\n c\r\n\r\n", 400},
        {GET ": b\r\n\r\n", 400},
        {GET "A : b\r\n\r\n", 400},
        {GET "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400},
        {GET "Transfer-Encoding:\r\nContent-Length: 1\r\n\r\n", 400},
        {GET "Transfer-Encoding: gzip, chunked\r\n\r\n", 400},
        {GET "Expect: more\r\n\r\n", 417},
        {GET "Content-Length: 17\r\n\r\n", 413},
        {CHUNKED "10\r\n0123456789abcdef\r\n1\r\nx\r\n", 413},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (size_t step = 1; step <= strlen(cases[i].text); step++)
            assert_refused(span_of(cases[i].text), step, cases[i].status);
}

UNIT(nothing_is_read_without_end)
{
    static const struct {
        const char *opening, *repeated;
        size_t times;
    } cases[] = {
        {GET, "A: b\r\n", HTTP_FIELDS_MAX},
        {GET "A: ", "b", HTTP_HEAD_MAX},
        {CHUNKED "1;", "x", HTTP_HEAD_MAX},
        {CHUNKED "0\r\n", "A: b\r\n", HTTP_HEAD_MAX},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct buf input = {0};
        buf_add_string(&input, cases[i].opening);
        for (size_t n = 0; n < cases[i].times; n++)
            buf_add_string(&input, cases[i].repeated);
        buf_add_string(&input, "\r\n");
        assert_refused(buf_span(&input), 1000, 431);
        buf_free(&input);
    }
}

UNIT(fields_are_found_in_any_letter_case_and_lists_have_qualities)
{
    struct http_request r;
    feed(&r,
         SPAN(GET "x-EMPTY:\r\naccept: A/b;Q=0.25 , c/d;q=0\r\nAccept: e/f;x=1, g/h;q=1.0\r\n\r\n"),
         SIZE_MAX);
    assert_non_null(http_field(&r, "X-Empty").p);
    assert_span_is(http_field(&r, "HOST"), "a");
    assert_int_equal(http_field_quality(&r, "Accept", "a/b"), 250);
    assert_int_equal(http_field_quality(&r, "Accept", "e/f"), 1000);
    assert_int_equal(http_field_quality(&r, "Accept", "g/h"), 1000);
    assert_false(http_field_lists(&r, "Accept", "c/d"));
    assert_false(http_field_lists(&r, "Accept", "a"));
    http_request_free(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_ends_where_the_next_begins),
        cmocka_unit_test(what_two_servers_could_read_differently_is_refused),
        cmocka_unit_test(nothing_is_read_without_end),
        cmocka_unit_test(fields_are_found_in_any_letter_case_and_lists_have_qualities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
