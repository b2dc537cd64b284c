/* Keeps docs/configuration.md in step with the code. */
#include "tests/unit/unit.h"

#include "config/file.h"
#include "config/keys.h"

static struct buf read_reference(void)
{
    struct buf page = {0};
    assert_int_equal(file_read(&page, "docs/configuration.md", SIZE_MAX), 0);
    return page;
}

static struct span next_cell(struct span *row)
{
    return span_trim(span_cut(row, '|'));
}

static struct span quoted(struct span cell)
{
    span_cut(&cell, '`');
    return span_cut(&cell, '`');
}

static void check_row(struct span heading, struct span row, bool *seen)
{
    struct span name = next_cell(&row), default_cell = next_cell(&row), restart = next_cell(&row);
    unsigned section = 0;
    while (section + 1 < SECTION_KINDS && !span_contains(heading, section_names[section]))
        section++;
    const struct config_key *key = key_find_in(section, quoted(name));
    if (key == NULL) {
        fail_msg("there is no key %.*s", SPAN_ARG(name));
        return;
    }
    bool default_agrees = key->default_text != NULL
                              ? span_is(quoted(default_cell), key->default_text)
                              : !span_starts(default_cell, "`");
    if (!span_contains(heading, section_names[key->section]) || !default_agrees ||
        span_ends(name, "+") != ((key->flags & KEY_REPEATS) != 0) ||
        span_is(restart, "yes") != ((key->flags & KEY_RESTART) != 0))
        fail_msg("the row of %s differs from the table of keys", key->name);
    seen[key_index(key)] = true;
}

UNIT(each_key_has_a_row_and_each_row_is_true)
{
    struct buf page = read_reference();
    struct span heading = SPAN_NONE;
    bool seen[CONFIG_KEYS_MAX] = {0};
    for (struct span rest = buf_span(&page); rest.n > 0;) {
        struct span line = span_cut(&rest, '\n');
        if (span_starts(line, "##"))
            heading = line;
        else if (span_starts(heading, "### `[") && span_starts(line, "| `"))
            check_row(heading, span_after(line, 1), seen);
    }
    for (EACH_KEY(key))
        if (!seen[key_index(key)])
            fail_msg("%s has no row", key->name);
    buf_free(&page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_key_has_a_row_and_each_row_is_true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
