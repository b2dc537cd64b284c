/* Keeps docs/configuration.md in step with the code. */
#include "tests/unit/unit.h"

#include "config/environment.h"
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

/* Returns the bit of the row's key. */
static uint64_t check_row(struct span heading, struct span row)
{
    struct span name = next_cell(&row), preset = next_cell(&row), restart = next_cell(&row);
    const struct config_key *key = key_find(quoted(name));
    if (key == NULL) {
        fail_msg("there is no key %.*s", SPAN_ARG(name));
        return 0;
    }
    bool preset_agrees =
        key->preset != NULL ? span_is(quoted(preset), key->preset) : !span_starts(preset, "`");
    if (!span_contains(heading, section_names[key->section]) || !preset_agrees ||
        span_ends(name, "+") != ((key->flags & KEY_REPEATS) != 0) ||
        span_is(restart, "yes") != ((key->flags & KEY_RESTART) != 0))
        fail_msg("the row of %s differs from the table of keys", key->name);
    return key_bit(key);
}

UNIT(each_key_has_a_row_and_each_row_is_true)
{
    struct buf page = read_reference();
    struct span heading = SPAN_NONE;
    uint64_t seen = 0;
    for (struct span rest = buf_span(&page); rest.n > 0;) {
        struct span line = span_cut(&rest, '\n');
        if (span_starts(line, "##"))
            heading = line;
        else if (span_starts(heading, "### `[") && span_starts(line, "| `"))
            seen |= check_row(heading, span_after(line, 1));
    }
    for (EACH_KEY(key))
        if (!(seen & key_bit(key)))
            fail_msg("%s has no row", key->name);
    buf_free(&page);
}

UNIT(each_special_variable_is_listed)
{
    struct buf page = read_reference();
    const char *const *lists[] = {systemd_variables, basic_variables, volatile_variables};
    for (size_t i = 0; i < COUNT(lists); i++) {
        for (const char *const *name = lists[i]; *name != NULL; name++) {
            char *code = xformat("`%s`", *name);
            if (!span_contains(buf_span(&page), code))
                fail_msg("%s is not listed", *name);
            free(code);
        }
    }
    buf_free(&page);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_key_has_a_row_and_each_row_is_true),
        cmocka_unit_test(each_special_variable_is_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
