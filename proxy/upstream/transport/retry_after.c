#include "proxy/upstream/transport/retry_after.h"

#include <sys/param.h>
#include <xxhash.h>

/* So that one wrong header cannot cut the proxy off for days. */
enum { PAUSE_MAX_S = 60 * 60 };

void pauses_add(struct pauses *pauses, struct span identity, int status, uint64_t seconds,
                uint64_t now_ms)
{
    struct pause pause = {XXH3_64bits(identity.p, identity.n),
                          now_ms + MIN(seconds, PAUSE_MAX_S) * 1000, status};
    struct pause *slot = &pauses->items[0];
    for (size_t i = 0; i < COUNT(pauses->items) && slot->identity != pause.identity; i++)
        if (pauses->items[i].identity == pause.identity ||
            pauses->items[i].until_ms < slot->until_ms)
            slot = &pauses->items[i];
    if (slot->identity != pause.identity || slot->until_ms < pause.until_ms)
        *slot = pause;
}

unsigned pauses_left(const struct pauses *pauses, struct span identity, uint64_t now_ms,
                     int *status)
{
    uint64_t hash = XXH3_64bits(identity.p, identity.n);
    for (size_t i = 0; i < COUNT(pauses->items); i++) {
        const struct pause *pause = &pauses->items[i];
        if (pause->identity == hash && pause->until_ms > now_ms) {
            *status = pause->status;
            return (unsigned)((pause->until_ms - now_ms + 999) / 1000);
        }
    }
    return 0;
}
