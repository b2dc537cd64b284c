#include "cache/freshness.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/clock.h"

/* An answer can be stored between a reader's look at the clock and its lookup. */
enum { CLOCK_RACE_MS = 1000 };

static uint64_t boot_id;

/* Stays 0 where /proc/sys is hidden. A reboot then shows only as a boot clock that went back. */
static void read_boot_id(void)
{
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    char text[64];
    ssize_t size = read(fd, text, sizeof text);
    if (size > 0)
        boot_id = XXH3_64bits(text, (size_t)size);
    close(fd);
}

struct moment moment_now(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_boot_id);
    return (struct moment){clock_ms(CLOCK_REALTIME), clock_ms(CLOCK_BOOTTIME), boot_id};
}

static uint64_t elapsed(uint64_t then, uint64_t now)
{
    return now > then ? now - then : 0;
}

uint64_t moment_age_ms(struct moment then, struct moment now)
{
    uint64_t by_wall = elapsed(then.wall_ms, now.wall_ms);
    if (then.boot_id == now.boot_id && elapsed(now.boot_ms, then.boot_ms) <= CLOCK_RACE_MS)
        return MAX(by_wall, elapsed(then.boot_ms, now.boot_ms));
    /* The entry is from an earlier boot, so it is at least as old as this one. A wall clock that
     * shows less was set back by an unknown amount. */
    return by_wall > now.boot_ms ? by_wall : UINT64_MAX;
}

struct freshness freshness_at(struct moment stored, struct generations then,
                              struct generations current, const struct lifetimes *lifetimes,
                              struct moment now)
{
    uint64_t age = moment_age_ms(stored, now);
    struct freshness freshness = {.state = EXPIRED, .age_ms = age};
    if (then.writes != current.writes)
        return freshness;
    freshness.if_error = lifetimes->stale_if_error_ms > 0 &&
                         age < add_ms(lifetimes->ttl_ms, lifetimes->stale_if_error_ms);
    if (then.watches != current.watches)
        return freshness;
    if (age < lifetimes->ttl_ms)
        freshness.state = FRESH;
    else if (age < add_ms(lifetimes->ttl_ms, lifetimes->stale_while_revalidate_ms))
        freshness.state = STALE_WHILE_REVALIDATING;
    return freshness;
}
