#include "cache/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cache/clock.h"
#include "cache/fault.h"
#include "cache/frame.h"

#define FORMAT_FILE "store.format"
#define FORMAT_PREFIX "ergo-mcp-proxy store "
#define SECRET_FILE "store.secret"
#define UNSYNCED_FILE "store.unsynced"
#define TEMP_FILE "store.draft"

enum { LOCK_WAIT_MS = 3000, LOCK_RETRY_US = 2000 };
enum { OUTDATED_TIME = 365 * 24 * 3600 }; /* 1971, since tools that reset dates choose 1970 */

int directory_make(const char *dir)
{
    int rc = 0;
    for (size_t n = 1, length = strlen(dir); n <= length; n++) {
        if (n < length && dir[n] != '/')
            continue;
        char *path = span_dup((struct span){dir, n});
        if (mkdir(path, 0700) != 0 && errno != EEXIST && rc == 0)
            rc = errno;
        free(path);
    }
    return rc;
}

int lock_alone(int fd)
{
    /* flock() has no timeout, and its holder may be a stopped process. */
    uint64_t deadline = clock_ms(CLOCK_MONOTONIC) + LOCK_WAIT_MS;
    while (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return errno;
        if (clock_ms(CLOCK_MONOTONIC) > deadline)
            return FAULT_BUSY;
        usleep(LOCK_RETRY_US);
    }
    return 0;
}

int directory_lock(const char *dir, int *fd)
{
    *fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*fd < 0)
        return errno;
    int rc = lock_alone(*fd);
    if (rc != 0)
        close(*fd);
    return rc;
}

/* Reads up to `*size` bytes and sets `*size`. A missing file is an empty one. */
static int read_file(int dir_fd, const char *name, void *bytes, size_t *size)
{
    size_t room = *size;
    *size = 0;
    int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : errno;
    ssize_t count = read(fd, bytes, room);
    int rc = count < 0 ? errno : 0;
    if (count > 0)
        *size = (size_t)count;
    close(fd);
    return rc;
}

/* The file appears whole or not at all. */
int directory_write_file(int dir_fd, const char *name, const void *bytes, size_t size)
{
    unlinkat(dir_fd, TEMP_FILE, 0);
    int fd = openat(dir_fd, TEMP_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    errno = ENOSPC; /* what a short write means */
    bool done =
        write(fd, bytes, size) == (ssize_t)size && renameat(dir_fd, TEMP_FILE, dir_fd, name) == 0;
    int rc = done ? 0 : errno;
    close(fd);
    return rc;
}

int directory_check_format(int fd, int *version)
{
    char text[64] = "";
    size_t size = sizeof text - 1;
    int rc = read_file(fd, FORMAT_FILE, text, &size);
    if (rc != 0)
        return rc;
    if (!span_starts(span_of(text), FORMAT_PREFIX))
        return FAULT_FORMAT;
    long number = strtol(text + strlen(FORMAT_PREFIX), NULL, 10);
    if (number > FORMAT_VERSION)
        return FAULT_NEWER;
    *version = (int)number;
    return number >= 1 ? 0 : FAULT_FORMAT;
}

/* Overwriting the one digit is atomic, and needs no free space on the disk. */
int directory_upgrade_format(int fd)
{
    int file = openat(fd, FORMAT_FILE, O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    char digit = '0' + FORMAT_VERSION;
    int rc = pwrite(file, &digit, 1, strlen(FORMAT_PREFIX)) == 1 ? 0 : errno;
    close(file);
    return rc;
}

int directory_write_format(int fd)
{
    char text[64];
    int size = snprintf(text, sizeof text, FORMAT_PREFIX "%d\n", FORMAT_VERSION);
    return directory_write_file(fd, FORMAT_FILE, text, (size_t)size);
}

int directory_share_secret(const char *dir, uint8_t secret[SECRET_SIZE], bool replaces)
{
    int fd;
    int rc = directory_lock(dir, &fd);
    if (rc != 0)
        return rc;
    uint8_t saved[SECRET_SIZE + 1];
    size_t size = sizeof saved;
    rc = read_file(fd, SECRET_FILE, saved, &size);
    /* A power cut can leave a new file full of zeros, which anyone could guess. */
    if (!replaces && size == SECRET_SIZE && !sodium_is_zero(saved, size))
        memcpy(secret, saved, size);
    else if (rc == 0)
        rc = directory_write_file(fd, SECRET_FILE, secret, SECRET_SIZE);
    close(fd);
    return rc;
}

/* Sets the boot that the file names. False if there is no such file. */
static bool read_unsynced(const char *dir, uint64_t *boot_id)
{
    char *path = xformat("%s/" UNSYNCED_FILE, dir);
    size_t size = sizeof *boot_id;
    *boot_id = 0; /* for a file that the crash has left empty */
    bool is_there = access(path, F_OK) == 0 && read_file(AT_FDCWD, path, boot_id, &size) == 0;
    free(path);
    return is_there;
}

bool directory_is_unsynced(const char *dir)
{
    return read_unsynced(dir, &(uint64_t){0});
}

void directory_note_unsynced(const char *dir)
{
    int fd;
    uint64_t boot_id = moment_now().boot_id;
    if (directory_is_unsynced(dir) || directory_lock(dir, &fd) != 0)
        return;
    if (directory_write_file(fd, UNSYNCED_FILE, &boot_id, sizeof boot_id) == 0)
        fsync(fd);
    close(fd);
}

void directory_note_synced(const char *dir)
{
    char *path = xformat("%s/" UNSYNCED_FILE, dir);
    unlink(path);
    free(path);
}

/* The two places of the mark. */
struct mark {
    char *format_file, *state_file; /* owned; the second is NULL without a state directory */
};

static struct mark mark_of(const struct store_options *store)
{
    struct mark mark = {xformat("%s/" FORMAT_FILE, store->dir)};
    char *real = realpath(store->dir, NULL);
    if (store->state_dir != NULL && real != NULL)
        mark.state_file =
            xformat("%s/outdated-%016" PRIx64, store->state_dir, checksum_of(span_of(real)));
    free(real);
    return mark;
}

static void mark_free(struct mark *mark)
{
    free(mark->format_file);
    free(mark->state_file);
}

int directory_mark_outdated(const struct store_options *store)
{
    struct mark mark = mark_of(store);
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {OUTDATED_TIME}};
    int dir_fd = open(store->dir, O_PATH | O_CLOEXEC), version;
    int rc = dir_fd < 0 ? errno : directory_check_format(dir_fd, &version);
    if (rc != FAULT_NEWER)
        rc = utimensat(AT_FDCWD, mark.format_file, times, 0) == 0 ? 0 : errno;
    if (dir_fd >= 0)
        close(dir_fd);
    if (rc == ENOENT || rc == ENOTDIR) /* there is no store */
        rc = 0;
    if (rc != 0 && mark.state_file != NULL && directory_make(store->state_dir) == 0)
        rc = mknod(mark.state_file, S_IFREG | 0600, 0) == 0 || errno == EEXIST ? 0 : errno;
    mark_free(&mark);
    return rc;
}

bool directory_is_outdated(const struct store_options *store)
{
    struct mark mark = mark_of(store);
    struct stat file;
    bool is_marked = (stat(mark.format_file, &file) == 0 && file.st_mtime == OUTDATED_TIME) ||
                     (mark.state_file != NULL && access(mark.state_file, F_OK) == 0);
    mark_free(&mark);
    uint64_t boot_id;
    return is_marked || (read_unsynced(store->dir, &boot_id) && boot_id != moment_now().boot_id);
}

void directory_clear_outdated(const struct store_options *store)
{
    struct mark mark = mark_of(store);
    utimensat(AT_FDCWD, mark.format_file, NULL, 0);
    if (mark.state_file != NULL)
        unlink(mark.state_file);
    directory_note_synced(store->dir);
    mark_free(&mark);
}
