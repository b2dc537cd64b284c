/* Replacing a client's settings, where a test from outside cannot choose the moment or the ACL. */
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "proxy/commands/wrap/settings_file.h"
#include "tests/unit/unit.h"

static char *file_with(const char *text)
{
    char *path = xstrdup(P_tmpdir "/settings-test-XXXXXX");
    int fd = mkstemp(path);
    assert_true(dprintf(fd, "%s", text) > 0);
    close(fd);
    return path;
}

static void check_and_remove(char *path, const char *expected)
{
    struct buf text = {0};
    assert_true(settings_file_read(&text, path));
    assert_span_is(buf_span(&text), expected);
    buf_free(&text);
    unlink(path);
    free(path);
}

UNIT(what_a_client_saved_meanwhile_is_not_lost)
{
    char *path = file_with("saved");
    assert_false(settings_file_replace(path, SPAN("save"), SPAN("ours")));
    assert_false(settings_file_replace(path, SPAN("older"), SPAN("ours")));
    check_and_remove(path, "saved");
}

UNIT(the_access_control_list_stays)
{
    static const char name[] = "system.posix_acl_access";
    static const char acl[] = "\2\0\0\0"                   /* the version */
                              "\1\0\6\0\377\377\377\377"   /* the owner: rw */
                              "\2\0\4\0\1\0\0\0"           /* user 1: r */
                              "\4\0\0\0\377\377\377\377"   /* the group: none */
                              "\20\0\4\0\377\377\377\377"  /* the mask: r */
                              "\40\0\0\0\377\377\377\377"; /* others: none */
    char *path = file_with("old"), kept[sizeof acl] = "";
    if (setxattr(path, name, acl, sizeof acl - 1, 0) != 0) {
        check_and_remove(path, "old");
        skip(); /* the file system has none */
        return;
    }
    assert_true(settings_file_replace(path, SPAN("old"), SPAN("new")));
    assert_int_equal(getxattr(path, name, kept, sizeof kept), sizeof acl - 1);
    assert_memory_equal(kept, acl, sizeof acl);
    check_and_remove(path, "new");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_client_saved_meanwhile_is_not_lost),
        cmocka_unit_test(the_access_control_list_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
