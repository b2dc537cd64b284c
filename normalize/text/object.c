#include "normalize/text/object.h"

#include <xxhash.h>

#include "normalize/text/block.h"
#include "json/json.h"

/* Names */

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

/* Objects */

struct buf *object_key(struct object *object, struct span escaped_name, unsigned kind,
                       enum name_use *use)
{
    if (object->count++ > 0)
        buf_add_char(&object->members, ',');
    *use = name_set_write(&object->names, &object->members, escaped_name, kind);
    return &object->members;
}

struct buf *object_member(struct object *object, struct span escaped_name)
{
    enum name_use unused;
    return object_key(object, escaped_name, 0, &unused);
}

struct buf *object_unlabelled(struct object *object, struct span name)
{
    struct buf *out = object_member(object, name);
    if (object->count == 1)
        object->unlabelled_at = out->n;
    return out;
}

struct buf *object_item(struct object *object)
{
    if (object->items_at == 0)
        object->items_at = object_unlabelled(object, SPAN("_items"))->n;
    else
        buf_add_char(&object->items, ',');
    return &object->items;
}

void object_add_line(struct object *object, struct span line)
{
    if (object->text_at == 0)
        object->text_at = object_member(object, SPAN("_text"))->n;
    else
        buf_add_char(&object->text, '\n');
    buf_add(&object->text, line);
}

/* Writes the members from the offset `from`, inserting the buffered `_text` and `_items`. */
static void write_from(const struct object *object, size_t from, struct buf *out)
{
    bool text_first = object->text_at < object->items_at;
    size_t gaps[] = {text_first ? object->text_at : object->items_at,
                     text_first ? object->items_at : object->text_at};
    for (size_t i = 0; i < COUNT(gaps); i++) {
        if (gaps[i] == 0)
            continue;
        buf_add_bytes(out, object->members.p + from, gaps[i] - from);
        from = gaps[i];
        if (from == object->text_at) {
            js_quote(out, buf_span(&object->text));
        } else {
            buf_add_char(out, '[');
            buf_add(out, buf_span(&object->items));
            buf_add_char(out, ']');
        }
    }
    buf_add(out, span_after(buf_span(&object->members), from));
}

void object_write(const struct object *object, struct buf *out)
{
    buf_add_char(out, '{');
    write_from(object, 0, out);
    buf_add_char(out, '}');
}

void object_write_labelled(const struct object *object, struct buf *out)
{
    if (object->count == 0)
        buf_add(out, SPAN("\"\""));
    else if (object->count == 1 && object->unlabelled_at > 0)
        write_from(object, object->unlabelled_at, out);
    else
        object_write(object, out);
}

void object_free(struct object *object)
{
    buf_free(&object->members);
    buf_free(&object->text);
    buf_free(&object->items);
    name_set_free(&object->names);
    *object = (struct object){0};
}
