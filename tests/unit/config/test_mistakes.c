#include "tests/unit/config/load.h"

#define S "[server]\n"
#define U "[upstream]\n"
#define E "[endpoint a]\n"

/* Each text has one mistake, on its last line. None of the messages may show "s3cret". */
static const struct {
    const char *text, *message;
} mistakes[] = {
    {"ttl = 1m", "ttl: this key belongs in the section [endpoint NAME]"},
    {"port = 1", "unknown key \"port\" before any section"},
    {E "listen = a:1", "listen: this key belongs in the section [server]"},
    {E "tll = 1m", "unknown key \"tll\" in [endpoint] (did you mean \"ttl\"?)"},
    {S "api-key = s3cret", "did you mean \"api_key\"?"},
    {"[cache]\ncache_dir = a", "did you mean \"dir\"?"},
    {"[cache]\ncolour = a", "(known: dir, max_size, namespace, shared_url)"},
    {"[sevrer]", "unknown section [sevrer] (did you mean \"server\"?)"},
    {"[server", "lacks its closing"},
    {"[server] main", "text follows"},
    {"[server main]", "[server] takes no name"},
    {"[endpoint]", "[endpoint] needs names or globs"},
    {"[]", "expected a section"},
    {"[watch a b]", "[watch] takes one name"},
    {"[watch a]", "[watch a] has no endpoint"},
    {"[watch a]\nendpoint = e\n[watch a]", "repeats the name"},
    {U "Authorization: Bearer s3cret==", "expected \"key = value\""},
    {S "= s3cret", "the key before \"=\" is missing"},
    {E "ttl = 1m\nTTL = 2m", "ttl: already set on line 2"},
    {S "listen = a:1\n" S "listen = a:2", "listen: already set on line 2"},
    {E "ttl = 5x", "ttl: \"5x\" is not a duration (try"},
    {E "ttl = 5", "is not a duration"},
    {E "ttl = -1s", "is not a duration"},
    {E "ttl = 1.5h", "is not a duration"},
    {E "ttl = ${SECRET}", "ttl: \"${SECRET}\" is not a duration"},
    {E "ttl = 18446744073709551617ms", "is too large; the most is 36500d"},
    {E "description = Issue # of a repository", "seems to end in a comment"},
    {"[upstream]\ncommand = paint --color #fff", "seems to end in a comment"},
    {E "ttl =", "ttl: the value is empty"},
    {E "ttl = \x1b[2J", "ttl: \"?[2J\""},
    {E "timeout = 0s", "must be above 0 (the default is 10m)"},
    {E "max_tokens = 5,000", "is not a whole number"},
    {E "hide = maybe", "is not on, off or from_lists"},
    {E "error_match = bad", "error_match: \"bad\" is not a pattern: it is bad"},
    {E "error_match = a${2", "write $${"},
    {"[watch tip]\nendpoint = e\n" E "invalidate_on = top", "[watch top] (did you mean \"tip\"?)"},
    {E "path = a", "is not a path"},
    {E "path = /a?b=1", "is not a path"},
    {E "path = /mcp/", "the proxy's own routes"},
    {E "path = /p\n[endpoint b]\npath = /p", "/p already leads to a"},
    {"[endpoint a*]\npath = /p", "only one endpoint"},
    {"[endpoint a b]\npath = /p", "only one endpoint"},
    {S "max_request = 8X", "is not a size"},
    {S "listen = 8800", "is not an address"},
    {S "listen = ::1:8800", "is not an address"},
    {S "listen = [::1]8800", "is not an address"},
    {S "listen = a:65536", "has a port above 65535"},
    {S "listen = unix:", "names no path"},
    {S "allow_origin = a.example", "is not an origin"},
    {S "allow_host = http://a", "is not a host name"},
    {S "api_key = ${EMPTY}", "api_key: the value is empty"},
    {S "api_key = ${UNSET}", "needs the environment variable UNSET"},
    {S "api_key = s3cret # x", "seems to end in a comment"},
    {S "api_key = s3cret\napi_key_file = k", "api_key_file: cannot go with api_key on line 2"},
    {S "api_key_file = /dev/null", "the file is empty"},
    {S "api_key_file = missing", "etc/missing: No such file"},
    {S "api_key = s3cret\n" U "forward_header = authorization", "api_key (line 2)"},
    {U "command = a\nurl = http://u", "url: cannot go with command on line 2"},
    {U "command = a 's3cret", "quote that is never closed"},
    {U "command = ''", "is empty"},
    {U "command = a\ndirectory = /dev/null", "Not a directory"},
    {U "url = https://u\nca_file = /", "Is a directory"},
    {U "url = ftp://a:s3cret@u", "is not an HTTP(S) address"},
    {U "url = http:///s3cret", "is not an HTTP(S) address"},
    {U "env = s3cret", "is not NAME=VALUE"},
    {U "header = Bearer s3cret", "is not \"Name: value\""},
    {U "header = A: ${LINES}", "holds a line break"},
    {U "header = Content-Length: 1", "the proxy writes itself"},
    {U "forward_header = Authorization: s3cret", "is not a header's name"},
    {U "forward_header = Connection", "cannot be passed on"},
    {U "forward_header = Mcp-Session-Id", "cannot be passed on"},
    {U "header = X-A: s3cret\nforward_header = x-a", "also a fixed header"},
};

static size_t count_lines(struct span text)
{
    size_t count = 0;
    for (; text.n > 0; count++)
        span_cut(&text, '\n');
    return count;
}

UNIT(each_mistake_names_its_line_and_cause)
{
    char *const *environment = WORDS("SECRET=s3cret", "EMPTY=", "LINES=s3cret\r\nB: c");
    for (size_t i = 0; i < COUNT(mistakes); i++) {
        struct buf errors = {0};
        struct config *config = try_source((struct source){mistakes[i].text, environment}, &errors);
        char *place = xformat("etc/f:%zu: ", count_lines(span_of(mistakes[i].text)));
        struct span said = buf_span(&errors);
        if (config != NULL || count_lines(said) != 1 || !span_starts(said, place) ||
            !span_contains(said, mistakes[i].message) || span_contains(said, "s3cret"))
            fail_msg("%s\ngave: %.*s", mistakes[i].text, SPAN_ARG(said));
        free(place);
        buf_free(&errors);
    }
}

UNIT(one_run_reports_them_all_and_none_twice)
{
    struct buf errors = {0};
    struct source source = {"[nope]\na = 1\n\r\n" E "ttl = x\nhide = x", .flags.ttl = "y"};
    assert_null(try_source(source, &errors));
    struct span rest = buf_span(&errors);
    assert_true(span_starts(span_cut(&rest, '\n'), "etc/f:1: unknown section"));
    assert_true(span_starts(span_cut(&rest, '\n'), "etc/f:5: ttl:"));
    assert_true(span_starts(span_cut(&rest, '\n'), "etc/f:6: hide:"));
    assert_true(span_starts(span_cut(&rest, '\n'), "--ttl: \"y\" is not a duration"));
    assert_int_equal(rest.n, 0);
    buf_free(&errors);
}

UNIT(utf16_is_named)
{
    const struct span texts[] = {SPAN("\xff\xfe[\0s\0"), SPAN("\xfe\xff\0[\0s"), SPAN("[\0s\0")};
    for (size_t i = 0; i < COUNT(texts); i++) {
        struct buf errors = {0};
        assert_null(
            config_parse(texts[i], &(struct config_flags){.file = "f"}, NULL, &checks, &errors));
        assert_span_is(buf_span(&errors), "f:1: the file is saved as UTF-16 (save it as UTF-8)\n");
        buf_free(&errors);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_names_its_line_and_cause),
        cmocka_unit_test(one_run_reports_them_all_and_none_twice),
        cmocka_unit_test(utf16_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
