#include "base/memory.h"

#include <stdatomic.h>
#include <stdint.h>

static _Atomic size_t used, max = SIZE_MAX;

void memory_set_limit(size_t limit)
{
    max = limit;
}

size_t memory_limit(void)
{
    return max;
}

size_t memory_used(void)
{
    return used;
}

void memory_charge(size_t size)
{
    used += size;
}

void memory_release(size_t size)
{
    used -= size;
}

/* Large work leaves the last eighth of the limit to small work. */
bool memory_has_room_beside(size_t held, size_t size)
{
    if (held + size < MEMORY_SMALL)
        return true;
    size_t now = used, eighth = max / 8;
    return now <= held + eighth || now + size <= max - eighth;
}

bool memory_is_full(void)
{
    return used > max;
}
