#include "normalize/text/name_set.h"

#include <xxhash.h>

#include "normalize/text/block.h"

#define SLOTS_MIN 8
#define SUFFIX_DIGITS_MAX 9

/*
 * Only names that occur in the text have a slot. `last` says that name_2 to name_`last` are all
 * taken, so a key that repeats a million times costs one slot.
 */
struct name_slot {
    size_t at, length; /* in the buffer, after the opening quote; `at` is 0 in a free slot */
    uint32_t hash;
    uint32_t last;
    unsigned kinds;
};

/* Seeded by an address, so that a text cannot be written to collide. No output depends on it. */
static uint32_t hash_of(const struct name_set *names, struct span name)
{
    return (uint32_t)XXH3_64bits_withSeed(name.p, name.n, (uintptr_t)names);
}

/* The slot that holds the name, or the free one where it would go. */
static struct name_slot *find(const struct name_set *names, const struct buf *out, struct span name)
{
    uint32_t hash = hash_of(names, name);
    for (size_t i = hash;; i++) {
        struct name_slot *slot = &names->slots[i & (names->capacity - 1)];
        if (slot->at == 0) {
            slot->hash = hash;
            return slot;
        }
        if (slot->hash == hash && span_equal((struct span){out->p + slot->at, slot->length}, name))
            return slot;
    }
}

static void grow(struct name_set *names)
{
    struct name_set old = *names;
    names->capacity = old.capacity > 0 ? 2 * old.capacity : SLOTS_MIN;
    names->slots = xcalloc(names->capacity, sizeof *names->slots);
    for (size_t i = 0, mask = names->capacity - 1; i < old.capacity; i++) {
        if (old.slots[i].at == 0)
            continue;
        size_t to = old.slots[i].hash & mask;
        while (names->slots[to].at != 0)
            to = (to + 1) & mask;
        names->slots[to] = old.slots[i];
    }
    free(old.slots);
}

/* Whether this name was already generated, by adding a suffix to a repeated name. */
static bool was_generated(const struct name_set *names, const struct buf *out, struct span name)
{
    size_t digits = 0, suffix = 0;
    for (size_t scale = 1; digits < name.n && digits < SUFFIX_DIGITS_MAX; digits++, scale *= 10) {
        char c = name.p[name.n - 1 - digits];
        if (!is_digit(c))
            break;
        suffix += scale * (size_t)(c - '0');
    }
    struct span stem = {name.p, name.n - digits};
    if (suffix < 2 || !span_ends(stem, "_") || name.p[stem.n] == '0')
        return false;
    stem.n--;
    return suffix <= find(names, out, stem)->last;
}

/* Adds the next free suffix to the name that runs from `at` to the end of the buffer. */
static void add_suffix(struct name_set *names, struct buf *out, struct name_slot *slot, size_t at)
{
    size_t stem_end = out->n;
    do {
        out->n = stem_end;
        buf_add_char(out, '_');
        buf_add_uint(out, ++slot->last);
    } while (find(names, out, span_after(buf_span(out), at))->at != 0);
}

enum name_use name_set_write(struct name_set *names, struct buf *out, struct span name,
                             unsigned kind)
{
    if (4 * names->count >= 3 * names->capacity)
        grow(names);
    bool taken = was_generated(names, out, name);
    struct name_slot *slot = find(names, out, name);
    buf_add_char(out, '"');
    size_t at = out->n;
    buf_add(out, name);
    if (slot->at == 0) {
        *slot = (struct name_slot){at, name.n, slot->hash, 1};
        names->count++;
    } else {
        taken = true;
    }
    if (taken)
        add_suffix(names, out, slot, at);
    buf_add(out, SPAN("\":"));

    enum name_use use = slot->at == names->previous ? NAME_SAME_AS_PREVIOUS : NAME_SAME_AS_EARLIER;
    if ((slot->kinds & kind) == 0)
        use = NAME_NEW;
    slot->kinds |= kind;
    names->previous = slot->at;
    return use;
}

void name_set_free(struct name_set *names)
{
    free(names->slots);
    *names = (struct name_set){0};
}
