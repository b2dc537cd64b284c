/* A real store in a directory of its own, and entries whose contents follow from their number. */
#pragma once

#include <semaphore.h>
#include <sys/types.h>

#include "cache/store.h"
#include "tests/unit/unit.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define HOUR_MS UINT64_C(3600000)

struct fixture {
    char *root, *dir; /* `dir` is within `root`, and left for the store to make */
    struct store *store;
    sem_t woken;
    struct buf reports; /* one a line */
    unsigned pending;
    bool stored;
    uint64_t seed, last_id;
};

/* STORE_TEST(name) defines a test with the fixture `f`; STORE_CASE(name) lists it. */
#define STORE_TEST(name)                                                                           \
    static void name##_body(struct fixture *f);                                                    \
    static void name(void **state)                                                                 \
    {                                                                                              \
        name##_body(*state);                                                                       \
    }                                                                                              \
    static void name##_body(struct fixture *f)
#define STORE_CASE(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

int fixture_setup(void **state);
int fixture_teardown(void **state);

void open_store(struct fixture *f, uint64_t max_size);
void close_store(struct fixture *f);

/* Waits for the store's next wake-up, and polls it. */
void await_event(struct fixture *f);

/* For store_put() and store_invalidate(), after a `pending++`. */
void on_done(void *fixture, bool stored);

/* Waits for the pending writes, and returns whether the last one was stored. */
bool await_writes(struct fixture *f);

struct key key_for(uint64_t number);

/* Of the endpoint "tool", with a new id, good for an hour. Its first part has `size` bytes, at
 * most 4 MiB, which depend on `number`. */
struct entry entry_for(struct fixture *f, uint64_t number, size_t size);

bool put_entry(struct fixture *f, const struct key *key, const struct entry *entry);
bool put(struct fixture *f, uint64_t number, size_t size);
bool invalidate(struct fixture *f, const struct key *tag);

/* Whether it is found. Fails the test if what is found is not what put() stores for it. */
bool has(struct fixture *f, uint64_t number);
bool has_id(struct fixture *f, uint64_t id);

size_t count_reports(struct fixture *f, const char *words);

/* Holds until the next call. */
const char *path_of(const struct fixture *f, const char *name);
struct buf read_whole(const struct fixture *f, const char *name);
uint64_t size_of(const struct fixture *f, const char *name);
void overwrite(const struct fixture *f, const char *name, uint64_t offset, struct span bytes);

/* Sets this process's limit on the size of a file. UINT64_MAX lifts it. */
void limit_files_to(uint64_t size);

/*
 * Another process, with a copy of the fixture. Start it while no store is open. Its body runs up to
 * each peer_yield() for each peer_step(), and a failed assertion there fails that step.
 */
struct peer {
    pid_t pid;
    int socket;
};

struct peer peer_start(struct fixture *f, void (*body)(struct fixture *f));
void peer_step(const struct peer *peer);
void peer_yield(void);
void peer_kill(const struct peer *peer);
