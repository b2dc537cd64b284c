#include "tests/unit/cache/fixture.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_S = 20, STARTS = 65536 };

static uint64_t noise[(4 * MIB + STARTS) / sizeof(uint64_t)];
static int peer_socket;

int fixture_setup(void **state)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT(noise); i++)
        noise[i] = random_below(&seed, UINT64_MAX);
    struct fixture *f = xcalloc(1, sizeof *f);
    f->root = xstrdup(P_tmpdir "/store-test-XXXXXX");
    assert_non_null(mkdtemp(f->root));
    f->dir = xformat("%s/var/cache", f->root);
    sem_init(&f->woken, 0, 0);
    *state = f;
    return 0;
}

static int remove_file(const char *path, const struct stat *file, int type, struct FTW *walk)
{
    (void)file, (void)type, (void)walk;
    return remove(path);
}

int fixture_teardown(void **state)
{
    struct fixture *f = *state;
    limit_files_to(UINT64_MAX);
    close_store(f);
    int rc = nftw(f->root, remove_file, 8, FTW_DEPTH | FTW_PHYS);
    buf_free(&f->reports);
    free(f->root);
    free(f->dir);
    free(f);
    return rc;
}

static void on_report(void *fixture, const char *problem)
{
    buf_printf(&((struct fixture *)fixture)->reports, "%s\n", problem);
}

static void on_wake(void *fixture)
{
    sem_post(&((struct fixture *)fixture)->woken);
}

void open_store(struct fixture *f, uint64_t max_size)
{
    close_store(f);
    f->store = store_open(&(struct store_options){f->dir, max_size, on_report, on_wake, f});
}

void close_store(struct fixture *f)
{
    if (f->store != NULL)
        store_close(f->store);
    f->store = NULL;
}

void await_event(struct fixture *f)
{
    struct timespec deadline = {time(NULL) + PATIENCE_S, 0};
    assert_int_equal(sem_timedwait(&f->woken, &deadline), 0);
    store_poll(f->store);
}

void on_done(void *fixture, bool stored)
{
    struct fixture *f = fixture;
    f->pending--;
    f->stored = stored;
}

bool await_writes(struct fixture *f)
{
    while (f->pending > 0)
        await_event(f);
    return f->stored;
}

struct key key_for(uint64_t number)
{
    return KEY_OF({(const char *)&number, sizeof number});
}

static const char *contents_for(uint64_t number)
{
    return (const char *)noise + number % STARTS;
}

struct entry entry_for(struct fixture *f, uint64_t number, size_t size)
{
    f->last_id = 1 + random_below(&f->seed, UINT64_MAX);
    return (struct entry){
        .id = f->last_id,
        .stored = moment_now(),
        .ttl_ms = HOUR_MS,
        .serve_ms = HOUR_MS,
        .keep_ms = 2 * HOUR_MS,
        .endpoint = SPAN("tool"),
        .parts = {{contents_for(number), size}},
    };
}

bool put_entry(struct fixture *f, const struct key *key, const struct entry *entry)
{
    f->pending++;
    store_put(f->store, key, entry, on_done, f);
    return await_writes(f);
}

bool put(struct fixture *f, uint64_t number, size_t size)
{
    struct key key = key_for(number);
    struct entry entry = entry_for(f, number, size);
    return put_entry(f, &key, &entry);
}

bool invalidate(struct fixture *f, const struct key *tag)
{
    f->pending++;
    store_invalidate(f->store, tag, on_done, f);
    return await_writes(f);
}

bool has(struct fixture *f, uint64_t number)
{
    struct key key = key_for(number);
    struct entry entry;
    struct span part;
    store_read_begin(f->store);
    bool found = store_find(f->store, &key, &entry) && entry_part(f->store, &entry, 0, &part);
    bool right = !found || span_equal(part, (struct span){contents_for(number), part.n});
    store_read_end(f->store);
    assert_true(right);
    return found;
}

bool has_id(struct fixture *f, uint64_t id)
{
    struct entry entry;
    struct span part;
    store_read_begin(f->store);
    bool found = store_find_id(f->store, id, &entry) && entry_part(f->store, &entry, 0, &part);
    store_read_end(f->store);
    assert_true(!found || entry.id == id);
    return found;
}

size_t count_reports(struct fixture *f, const char *words)
{
    size_t count = 0;
    for (struct span rest = buf_span(&f->reports); rest.n > 0;)
        count += span_contains(span_cut(&rest, '\n'), words);
    return count;
}

const char *path_of(const struct fixture *f, const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", f->dir, name);
    return path;
}

uint64_t size_of(const struct fixture *f, const char *name)
{
    struct stat file;
    assert_int_equal(stat(path_of(f, name), &file), 0);
    return (uint64_t)file.st_size;
}

struct buf read_whole(const struct fixture *f, const char *name)
{
    struct buf bytes = {0};
    size_t size = size_of(f, name);
    int fd = open(path_of(f, name), O_RDONLY);
    assert_int_equal(read(fd, buf_room(&bytes, size), size), size);
    bytes.n = size;
    close(fd);
    return bytes;
}

void overwrite(const struct fixture *f, const char *name, uint64_t offset, struct span bytes)
{
    int fd = open(path_of(f, name), O_WRONLY | O_CREAT, 0600);
    assert_int_equal(pwrite(fd, bytes.p, bytes.n, (off_t)offset), bytes.n);
    close(fd);
}

void limit_files_to(uint64_t size)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = size < limit.rlim_max ? size : limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void await_turn(void)
{
    char byte;
    if (read(peer_socket, &byte, 1) != 1)
        _exit(EXIT_FAILURE);
}

void peer_yield(void)
{
    assert_int_equal(write(peer_socket, "", 1), 1);
    await_turn();
}

struct peer peer_start(struct fixture *f, void (*body)(struct fixture *f))
{
    int sockets[2];
    assert_null(f->store);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    uint64_t seed = random_below(&f->seed, UINT64_MAX);
    pid_t pid = fork();
    assert_true(pid >= 0);
    close(sockets[pid == 0 ? 0 : 1]);
    if (pid > 0)
        return (struct peer){pid, sockets[0]};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* or a failure would go on to the next test, twice */
    f->seed = seed;
    peer_socket = sockets[1];
    await_turn();
    body(f);
    peer_yield();
    _exit(EXIT_FAILURE);
}

void peer_step(const struct peer *peer)
{
    char byte;
    assert_int_equal(send(peer->socket, "", 1, MSG_NOSIGNAL), 1);
    assert_int_equal(read(peer->socket, &byte, 1), 1);
}

void peer_kill(const struct peer *peer)
{
    int status;
    kill(peer->pid, SIGKILL);
    assert_int_equal(waitpid(peer->pid, &status, 0), peer->pid);
    close(peer->socket);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}
