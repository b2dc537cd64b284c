#include "proxy/commands/wrap/settings_file.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "config/file.h"
#include "config/string_list.h"

enum { FILE_MAX_MB = 256 }; /* Claude Code keeps histories in the same file */

bool settings_file_read(struct buf *text, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        warnx("%s is not a regular file", path);
        return false;
    }
    errno = file_read(text, path, (size_t)FILE_MAX_MB << 20);
    if (errno == EFBIG)
        warnx("%s is larger than %d MB", path, FILE_MAX_MB);
    else if (errno != 0)
        warn("cannot read %s", path);
    else
        return true;
    return false;
}

/* Without its access control list, a file's mode would give its group the rights of those named. */
static bool copy_acl(int fd, const char *model)
{
    static const char name[] = "system.posix_acl_access";
    char acl[XATTR_SIZE_MAX];
    ssize_t size = getxattr(model, name, acl, sizeof acl);
    fremovexattr(fd, name); /* one that came from the directory */
    return size <= 0 || fsetxattr(fd, name, acl, (size_t)size, 0) == 0;
}

static bool write_like(int fd, struct span text, const char *model, const struct stat *status)
{
    FILE *file = fdopen(fd, "w");
    bool is_written = file != NULL && fwrite(text.p, 1, text.n, file) == text.n &&
                      fflush(file) == 0 && fchown(fd, status->st_uid, status->st_gid) == 0 &&
                      copy_acl(fd, model) && fchmod(fd, status->st_mode & ALLPERMS) == 0 &&
                      fsync(fd) == 0;
    return (file != NULL ? fclose(file) : close(fd)) == 0 && is_written;
}

bool settings_file_replace(const char *path, struct span old, struct span text)
{
    /* rename() would replace a read-only file too. */
    char target[PATH_MAX];
    struct stat status = {0};
    bool is_writable =
        realpath(path, target) != NULL && stat(target, &status) == 0 && access(target, W_OK) == 0;
    char *temporary = xformat("%s.XXXXXX", is_writable ? target : path);
    int fd = is_writable ? mkostemp(temporary, O_CLOEXEC) : -1;
    struct buf now = {0};
    bool is_written = fd >= 0 && write_like(fd, text, target, &status), is_saved = false;
    if (is_written && (file_read(&now, target, old.n) != 0 || !span_equal(buf_span(&now), old)))
        warnx("%s was changed meanwhile, and is left so: run this again", path);
    else if (!is_written || rename(temporary, target) != 0)
        warn("cannot write %s%s, and the file is left as it was",
             is_writable && fd < 0 ? "in the directory of " : "", path);
    else
        is_saved = true;
    if (fd >= 0 && !is_saved)
        unlink(temporary);
    if (is_saved && status.st_nlink > 1)
        warnx("%s had other hard links, which keep the old text (a symbolic link would follow)",
              path);
    buf_free(&now);
    free(temporary);
    return is_saved;
}

/* A file is `name` in the directory that `variable` gives, or else in `home` of the home directory.
 * Without `home`, it is in the working directory. */
static const struct place {
    const char *client, *name, *home, *variable;
} places[] = {
    {"Claude Desktop", "Claude/claude_desktop_config.json", "/.config", "XDG_CONFIG_HOME"},
    {"Claude Code", ".claude.json", "", "CLAUDE_CONFIG_DIR"},
    {"Claude Code", ".mcp.json"},
    {"Codex", "config.toml", "/.codex", "CODEX_HOME"},
    {"Codex", ".codex/config.toml"},
    {"Cursor", ".cursor/mcp.json", ""},
    {"Cursor", ".cursor/mcp.json"},
    {"Gemini CLI", ".gemini/settings.json", "", "GEMINI_CLI_HOME"},
    {"Gemini CLI", ".gemini/settings.json"},
    {"VS Code", "{Code,Code - Insiders}/User/{,profiles/*/}mcp.json", "/.config",
     "XDG_CONFIG_HOME"},
    {"VS Code", ".vscode-server/data/User/mcp.json", ""},
    {"VS Code", ".vscode/mcp.json"},
};

static void find_files(glob_t *found, const struct place *place)
{
    const char *given = place->variable != NULL ? getenv(place->variable) : NULL;
    bool is_given = given != NULL && given[0] != '\0';
    char *here = getcwd(NULL, 0);
    const char *base = is_given ? given : place->home != NULL ? getenv("HOME") : here;
    struct buf pattern = {0};
    for (const char *p = base; p != NULL && *p != '\0'; p++)
        buf_printf(&pattern, "%s%c", strchr("\\*?[{,}", *p) != NULL ? "\\" : "", *p);
    buf_printf(&pattern, "%s/%s", is_given || place->home == NULL ? "" : place->home, place->name);
    if (base != NULL)
        glob(buf_string(&pattern), GLOB_BRACE, NULL, found);
    buf_free(&pattern);
    free(here);
}

size_t settings_files_find(void (*visit)(const void *context, const char *client, const char *path),
                           const void *context)
{
    struct strings seen = {0}; /* the working directory may be the home directory */
    for (const struct place *place = places; place < places + COUNT(places); place++) {
        glob_t found = {0};
        find_files(&found, place);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            if (!strings_contain(&seen, found.gl_pathv[i]))
                visit(context, place->client, found.gl_pathv[i]);
            strings_add(&seen, xstrdup(found.gl_pathv[i]));
        }
        globfree(&found);
    }
    size_t count = seen.count;
    strings_free(&seen);
    return count;
}
