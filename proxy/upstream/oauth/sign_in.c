#include "proxy/upstream/oauth/sign_in.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/clock.h"
#include "cache/directory.h"
#include "config/file.h"

enum {
    FILE_MAX = 1 << 20,
    RENEW_AHEAD_MS = 60 * 1000,
    LOCK_WAIT_MS = 15 * 1000, /* longer than the token request of whoever holds it */
    LOCK_POLL_MS = 20,
};

/* clang-format off */
#define FIELD(name) {#name, offsetof(struct sign_in, name)}
/* clang-format on */

static const struct {
    const char *name;
    size_t offset;
} fields[] = {
    FIELD(url),
    FIELD(resource),
    FIELD(issuer),
    FIELD(token_endpoint),
    FIELD(revocation_endpoint),
    FIELD(client_id),
    FIELD(auth_method),
    FIELD(client_secret),
    FIELD(scope),
    FIELD(granted_scope),
    FIELD(wanted_scope),
    FIELD(access_token),
    FIELD(refresh_token),
    FIELD(account),
};

static char **field_at(const struct sign_in *sign_in, size_t i)
{
    return (char **)((char *)sign_in + fields[i].offset);
}

void sign_in_set(char **field, const char *value)
{
    char *old = *field;
    *field = value != NULL ? xstrdup(value) : NULL;
    free(old);
}

struct sign_in sign_in_copy(const struct sign_in *sign_in)
{
    struct sign_in copy = *sign_in;
    for (size_t i = 0; i < COUNT(fields); i++)
        if (*field_at(sign_in, i) != NULL)
            *field_at(&copy, i) = xstrdup(*field_at(sign_in, i));
    return copy;
}

void sign_in_free(struct sign_in *sign_in)
{
    for (size_t i = 0; i < COUNT(fields); i++)
        free(*field_at(sign_in, i));
    *sign_in = (struct sign_in){0};
}

int64_t sign_in_now_ms(void)
{
    return (int64_t)clock_ms(CLOCK_REALTIME);
}

int64_t sign_in_renewal_ms(const struct sign_in *sign_in)
{
    if (sign_in->expires_ms == 0)
        return INT64_MAX;
    return sign_in->expires_ms -
           MIN(RENEW_AHEAD_MS, (sign_in->expires_ms - sign_in->issued_ms) / 2);
}

/* Returns what is wrong with the file, or NULL. */
static const char *parse(struct sign_in *out, struct span text, const char *url)
{
    json_t *object = json_loadb(text.p, text.n, 0, NULL);
    for (size_t i = 0; i < COUNT(fields); i++)
        sign_in_set(field_at(out, i), json_string_value(json_object_get(object, fields[i].name)));
    out->issued_ms = json_integer_value(json_object_get(object, "issued_ms"));
    out->expires_ms = json_integer_value(json_object_get(object, "expires_ms"));
    json_decref(object);
    if (!out->url || !out->resource || !out->issuer || !out->token_endpoint || !out->client_id ||
        !out->auth_method || !out->access_token || !out->account ||
        strpbrk(out->access_token, "\r\n") != NULL || out->issued_ms < 0 || out->expires_ms < 0)
        return "it is damaged, or is not a token file";
    return strcmp(out->url, url) != 0 ? "it holds the sign-in for another url" : NULL;
}

bool sign_in_load(struct sign_in *out, const struct upstream_config *config, struct buf *why)
{
    *out = (struct sign_in){0};
    struct buf text = {0};
    int error = file_read(&text, config->oauth.token_file, FILE_MAX);
    const char *problem = error == 0        ? parse(out, buf_span(&text), config->url)
                          : error == ENOENT ? NULL
                                            : strerror(error);
    buf_free(&text);
    if (problem != NULL) {
        buf_printf(why, "cannot use the token file %s: %s", config->oauth.token_file, problem);
        sign_in_free(out);
    }
    return problem == NULL;
}

static int open_directory_of(const char *path)
{
    char *copy = xstrdup(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(copy);
    return fd;
}

/* Root signs in on behalf of a service, which has to be able to read and replace the file. */
static bool give_to_directory_owner(int fd, int directory)
{
    struct stat status;
    return geteuid() != 0 ||
           (fstat(directory, &status) == 0 && fchown(fd, status.st_uid, status.st_gid) == 0);
}

/* A refresh token is often good for one use, so its successor has to survive a power loss. */
bool sign_in_save(const struct sign_in *sign_in, const char *path, struct buf *why)
{
    json_t *object = json_pack("{sIsI}", "issued_ms", (json_int_t)sign_in->issued_ms, "expires_ms",
                               (json_int_t)sign_in->expires_ms);
    for (size_t i = 0; i < COUNT(fields); i++)
        json_object_set_new(object, fields[i].name, json_string(*field_at(sign_in, i)));
    char *temporary = xformat("%s.XXXXXX", path);
    int directory = open_directory_of(path), fd = mkostemp(temporary, O_CLOEXEC);
    bool saved = fd >= 0 && give_to_directory_owner(fd, directory) &&
                 json_dumpfd(object, fd, JSON_INDENT(2)) == 0 && fsync(fd) == 0 &&
                 rename(temporary, path) == 0 && fsync(directory) == 0;
    if (!saved)
        buf_printf(why, "cannot write the token file %s: %s", path, strerror(errno));
    if (!saved && fd >= 0)
        unlink(temporary);
    if (fd >= 0)
        close(fd);
    if (directory >= 0)
        close(directory);
    free(temporary);
    json_decref(object);
    return saved;
}

/* The lock is a file of its own, since the token file is replaced with each change. */
static int open_lock(const char *path)
{
    char *name = xformat("%s.lock", path);
    int fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd >= 0) {
        int directory = open_directory_of(path);
        give_to_directory_owner(fd, directory);
        close(directory);
    } else if (errno == EEXIST) {
        fd = open(name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    }
    free(name);
    return fd;
}

int sign_in_lock(const char *path, struct buf *why)
{
    char *copy = xstrdup(path);
    directory_make(dirname(copy)); /* a failure shows when the lock is opened */
    free(copy);
    int fd = open_lock(path);
    if (fd < 0) {
        buf_printf(why, "cannot lock the token file %s: %s", path, strerror(errno));
        return -1;
    }
    for (int waited_ms = 0; waited_ms < LOCK_WAIT_MS; waited_ms += LOCK_POLL_MS) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return fd;
        usleep(LOCK_POLL_MS * 1000);
    }
    buf_printf(why, "another process keeps the token file %s locked", path);
    close(fd);
    return -1;
}
