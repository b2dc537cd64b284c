/*
 * What tools print is either kept exactly, or read with every item, path and value intact. Each
 * generator writes a seeded text together with the JSON that says all that the text does.
 */
#include "normalize/text/text.h"
#include "tests/unit/normalize/answers.h"

#define ROUNDS 1500
#define PICK(g, array) (array)[random_below(&(g)->seed, COUNT(array))]

struct generator {
    uint64_t seed;
    const char *line_end;
    struct buf text;
    struct buf meaning; /* left empty where nothing but the text itself says it all */
};

static const char *const names[] = {"name",   "port",    "admin", "image", "max_size", "runs-on",
                                    "apiKey", "DB_HOST", "a.b",   "_id",   "path"};
static const char *const paths[] = {"pkg/Mod_1.py", "src/a.c",    "Makefile.am",
                                    "./x/y",        "/etc/hosts", "lib/deeply/nested/long_name.ts",
                                    "C:\\src\\a.cs"};
static const char *const code[] = {"find_me()", "x = 1",  "return a", "key: value",
                                   "# note",    "- item", "done",     "Total: 3"};
static const struct {
    const char *text, *json;
} values[] = {{"a", "\"a\""},
              {"true", "true"},
              {"1.10", "\"1.10\""},
              {"007", "\"007\""},
              {"/srv/My App", "\"/srv/My App\""},
              {"200 OK", "\"200 OK\""},
              {"**/dist/**", "\"**/dist/**\""},
              {"http://h:80/x", "\"http://h:80/x\""}};

static size_t between(struct generator *g, size_t least, size_t most)
{
    return least + random_below(&g->seed, most - least + 1);
}

PRINTF(3) static void add_line(struct generator *g, size_t indent, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_repeated(&g->text, " ", indent);
    buf_vprintf(&g->text, format, args);
    buf_add_string(&g->text, g->line_end);
    va_end(args);
}

static void add_name(struct generator *g, const char *name)
{
    js_comma(&g->meaning);
    js_quote(&g->meaning, span_of(name));
    buf_add_char(&g->meaning, ':');
}

static void add_pair(struct generator *g, size_t indent, const char *prefix, const char *name,
                     const char *separator)
{
    size_t value = random_below(&g->seed, COUNT(values));
    add_line(g, indent, "%s%s%s%s", prefix, name, separator, values[value].text);
    add_name(g, name);
    buf_add_string(&g->meaning, values[value].json);
}

static void add_mapping(struct generator *g, size_t indent, bool is_item, unsigned depth);

static void add_sequence(struct generator *g, size_t indent, unsigned depth)
{
    buf_add_char(&g->meaning, '[');
    for (size_t n = between(g, 1, 3); n > 0; n--) {
        js_comma(&g->meaning);
        add_mapping(g, indent + 2, true, depth);
    }
    buf_add_char(&g->meaning, ']');
}

static void add_mapping(struct generator *g, size_t indent, bool is_item, unsigned depth)
{
    buf_add_char(&g->meaning, '{');
    size_t first = is_item ? 0 : between(g, 0, COUNT(names) - 1), step = between(g, 1, 3);
    for (size_t i = 0, count = between(g, 1, 3); i < count; i++) {
        const char *name = names[(first + i * step) % COUNT(names)];
        bool dash = is_item && i == 0;
        if (dash || depth == 0 || between(g, 0, 2) > 0) {
            add_pair(g, dash ? indent - 2 : indent, dash ? "- " : "", name, ": ");
            continue;
        }
        add_line(g, indent, "%s:", name);
        add_name(g, name);
        if (between(g, 0, 1) == 0)
            add_mapping(g, indent + between(g, 1, 4), false, depth - 1);
        else
            add_sequence(g, indent + 2 * between(g, 0, 1), depth - 1);
    }
    buf_add_char(&g->meaning, '}');
}

static void write_yaml(struct generator *g)
{
    add_mapping(g, 0, false, 3);
}

static void write_ini(struct generator *g)
{
    size_t sections = between(g, 0, 3);
    buf_add_char(&g->meaning, '{');
    for (size_t section = 0; section <= sections; section++) {
        char name[] = {'s', (char)('0' + section), '\0'};
        if (section > 0) {
            add_line(g, 0, "[%s]", name);
            add_name(g, name);
            buf_add_char(&g->meaning, '{');
        }
        for (size_t n = between(g, 1, 3), at = between(g, 0, COUNT(names)); n > 0; n--)
            add_pair(g, 0, "", names[(at + n) % COUNT(names)], " = ");
        buf_add_string(&g->meaning, section > 0 ? "}" : "");
    }
    buf_add_char(&g->meaning, '}');
}

static void write_log(struct generator *g)
{
    static const char *const prefixes[] = {"2031-01-02T03:04:05Z ",
                                           "Jan  2 03:04:05 host ",
                                           "[12.5] ",
                                           "INFO ",
                                           "2031-01-02 ",
                                           "app[12] "};
    static const char *const sources[] = {"db", "http.server", "sshd[7]", "main"};
    const char *prefix = PICK(g, prefixes);
    for (size_t n = between(g, 2, 6); n > 0; n--) {
        const char *source = PICK(g, sources);
        add_line(g, 0, "%s%s: opened %s", prefix, source, PICK(g, paths));
    }
}

static void write_diff(struct generator *g)
{
    if (between(g, 0, 1) == 0)
        add_line(g, 0, "--- a/x%s+++ b/x%s@@ -1,3 +1,3 @@", g->line_end, g->line_end);
    for (size_t n = between(g, 1, 3); n > 0; n--) {
        int indent = (int)between(g, 1, 5);
        add_line(g, 0, "-%*s%s", indent, "", PICK(g, code));
        add_line(g, 0, "+%*s%s", indent, "", PICK(g, code));
    }
}

static void write_search_hits(struct generator *g)
{
    bool numbered = between(g, 0, 1) == 0;
    for (size_t n = between(g, 1, 5); n > 0; n--) {
        buf_printf(&g->text, "%s:", PICK(g, paths));
        if (numbered)
            buf_printf(&g->text, "%zu:", between(g, 1, 999));
        size_t indent = between(g, 1, 8);
        add_line(g, indent, "%s", PICK(g, code));
    }
}

static void write_source(struct generator *g)
{
    static const char *const openers[] = {"def f(a):",    "class A:",       "if a:",
                                          "else:",        "main:",          "int f(void) {",
                                          "switch (a) {", "type T struct {"};
    if (between(g, 0, 1) == 0)
        add_line(g, 0, "# Helpers");
    for (size_t n = between(g, 1, 3); n > 0; n--) {
        add_line(g, 0, "%s", PICK(g, openers));
        for (size_t lines = between(g, 1, 3); lines > 0; lines--)
            add_line(g, 4, "%s", PICK(g, code));
        add_line(g, 0, "%s", PICK(g, code));
    }
}

/* Returns how many of the texts were taken apart. */
static unsigned check(void (*write)(struct generator *))
{
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    unsigned records = 0;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct generator g = {.seed = round, .line_end = line_ends[round % COUNT(line_ends)]};
        struct buf whole = {0};
        write(&g);
        text_keep_whole(&whole, buf_span(&g.text));
        struct normalized normalized = of_body(buf_span(&g.text));
        struct span data = normalized.answer.payload;
        if (span_equal(data, buf_span(&g.meaning)))
            records++;
        else if (!span_equal(data, buf_span(&whole)))
            fail_msg("seed %u:\n%.*s\nbecame %.*s", (unsigned)round, SPAN_ARG(buf_span(&whole)),
                     SPAN_ARG(data));
        normalized_free(&normalized);
        buf_free(&whole);
        buf_free(&g.text);
        buf_free(&g.meaning);
    }
    return records;
}

UNIT(yaml)
{
    assert_true(check(write_yaml) > 0);
}

UNIT(ini)
{
    assert_true(check(write_ini) > 0);
}

UNIT(logs)
{
    assert_int_equal(check(write_log), 0);
}

UNIT(diffs)
{
    assert_int_equal(check(write_diff), 0);
}

UNIT(search_hits)
{
    assert_int_equal(check(write_search_hits), 0);
}

UNIT(source)
{
    assert_int_equal(check(write_source), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(yaml),        cmocka_unit_test(ini),
                                       cmocka_unit_test(logs),        cmocka_unit_test(diffs),
                                       cmocka_unit_test(search_hits), cmocka_unit_test(source)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
