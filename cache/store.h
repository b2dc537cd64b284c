/*
 * The store: entries and tags in LMDB, in a directory that several processes may share.
 *
 * One thread, the owner's, calls all but store_read_anywhere(). Reads never block and never write.
 * Writes go to a thread of the store's own, since another process may hold the lock. No fault of
 * the disk reaches the owner as more than a missing entry, a write that did not happen, and a
 * report.
 */
#pragma once

#include "base/buf.h"
#include "base/key.h"
#include "cache/entry.h"
#include "cache/store_types.h"

struct store;
struct scan;

/* Never NULL. A directory that cannot be used is reported, and gives a store that keeps nothing.
 * For the whole process, it handles SIGBUS, SIGSEGV and SIGFPE (see fault.h) and ignores SIGXFSZ.
 * LMDB allocates a copy of each value that it writes, which glibc gives back only if the program
 * has fixed M_MMAP_THRESHOLD. */
struct store *store_open(const struct store_options *options);

/* Finishes the queued writes within a bound, runs their callbacks, and frees the store. */
void store_close(struct store *store);

/* Runs the callbacks of finished writes and gives pending reports. Not during a read. */
void store_poll(struct store *store);

void store_set_max_size(struct store *store, uint64_t max_size);

/* 32 random bytes that every process on this directory shares, and that outlive the entries. */
const uint8_t *store_secret(const struct store *store);

/* Replaces them, in the directory too. A change writes a small file on this thread. */
void store_set_secret(struct store *store, const uint8_t *secret);

/*
 * Reading. Lookups go between these two calls, which may nest, and see one state of the
 * store. An entry's spans point into the map and are valid until the outermost store_read_end().
 * That returns false if the file was truncated under them, so that some bytes read as zeros.
 */
void store_read_begin(struct store *store);
bool store_read_end(struct store *store);

/* The same, so far: ask it after copying from an entry, before the copy is used. */
bool store_read_is_intact(const struct store *store);

/* By key, an entry of any age is found: freshness_at() judges it. By id, none past keep_ms. */
bool store_find(struct store *store, const struct key *key, struct entry *entry);
bool store_find_id(struct store *store, uint64_t id, struct entry *entry);

/* The key that an entry has or had. False if it is gone, or was only ever stored for cursors. */
bool store_find_key(struct store *store, uint64_t id, struct key *key);

/* Checks one part of a found entry against its checksum. False means damage, which the store then
 * deals with; the caller goes on as after a miss. */
bool entry_part(struct store *store, const struct entry *entry, size_t index, struct span *part);

/*
 * For entries too large to check and copy on the owner's thread; any thread may call it while the
 * store is open. Finds an entry by id, checks its first `part_count` parts, and passes it to `use`,
 * which must be quick. False if it is gone or damaged: then discard what `use` made, if it ran.
 */
bool store_read_anywhere(struct store *store, uint64_t id, size_t part_count,
                         void (*use)(void *context, const struct entry *entry), void *context);

/*
 * Writing. `done` runs once, later, from store_poll() or store_close(), and the entry's spans must
 * live until then. When it reports `stored`, the next lookup finds the entry. Without a key, the
 * entry can be found by id alone. The entry that a key led to before stays findable by its id,
 * unless it is one of the proxy's internal entries, which have no endpoint.
 */
void store_put(struct store *store, const struct key *key, const struct entry *entry,
               void (*done)(void *context, bool stored), void *context);

/* Puts an answer to that key which only its id finds, so that a purge of the key removes it. */
void store_put_aside(struct store *store, const struct key *key, const struct entry *entry,
                     void (*done)(void *context, bool stored), void *context);

/* Removes the entry that the key leads to, once the earlier puts are done. If there is one, or with
 * `is_purge`, it also applies to the calls under way, as a purge does. `done` is as above. */
void store_remove(struct store *store, const struct key *key, bool is_purge,
                  void (*done)(void *context, bool is_gone), void *context);

/*
 * Tags invalidate any number of entries with one write. Each tag has a generation, a random number.
 * An entry records the sum of its tags' generations, and is invalid once that sum changes. An
 * invalidation holds in this process at once, written or not, and in others when it commits.
 */
uint64_t store_generation(struct store *store, const struct key *tags, size_t count);

/* What invalidations have added to a tag's generation, which is 0 until the first. So a new tag can
 * be added to the sum without invalidating the entries that were stored without it. */
uint64_t store_generation_gain(struct store *store, const struct key *tag);

/* Whether no invalidation of the tag has been committed. False if the store cannot be read. */
bool store_lacks_tag(struct store *store, const struct key *tag);

/*
 * So that `cache show` can tell an invalidated entry without the proxy's configuration, an entry
 * may note its tags: the sum of their generations now, then the start of each name.
 * store_note_tags() adds tags to such a note. store_is_invalidated() is for an entry that was just
 * found, and sees an invalidation only once that is written.
 */
void store_note_tags(struct store *store, struct buf *note, const struct key *tags, size_t count);
bool store_is_invalidated(const struct store *store, const struct entry *entry);

/* `done` may be NULL; else it runs once, as for store_put(), when this and all earlier
 * invalidations are committed. With a NULL tag, it only waits for those. */
void store_invalidate(struct store *store, const struct key *tag,
                      void (*done)(void *context, bool stored), void *context);

/* Invalidates the tag, and returns true, unless `seen` is the value that was last observed for it,
 * by any process in any run. */
bool store_observe(struct store *store, const struct key *tag, const struct key *seen);

/*
 * Write intents tell every process of the writes that the upstream is working on, and outlast the
 * process that set them. An answer must not be stored if one of its tags had an intent when it was
 * asked for. A write that begins later invalidates it, as long as it sets its intents first.
 *
 * store_set_intents() replaces all those of this process, and is committed as an invalidation is.
 * If that fails, the store has missed a write, and whoever can open it next begins a new one.
 */
void store_set_intents(struct store *store, const struct write_intent *intents, size_t count);
bool store_has_intent(struct store *store, const struct key *tags, size_t count);

/* Runs the scan (see scan.h) on the store's thread. `done` runs as for store_put(), with whether
 * the scan finished, and `scan` must live until then. */
void store_scan(struct store *store, struct scan *scan, void (*done)(void *context, bool finished),
                void *context);

/*
 * A purge, by any process, also applies to the calls that are under way. A call notes
 * store_next_purge() when it begins, and passes it on in its entry's `next_purge`. store_put() then
 * refuses the entry if a purge has selected it since; store_was_purged() tells that beforehand.
 */
uint64_t store_next_purge(struct store *store);
bool store_was_purged(struct store *store, uint64_t next_purge, const struct key *key,
                      struct span endpoint);

struct store_usage store_usage(struct store *store);
