#include "normalize/view/share.h"

#include "normalize/view/hash.h"
#include "normalize/view/position.h"

/* How many items, each too large for the room, are shown in part at once. */
#define LARGE_ITEMS_SHOWN 3

struct chosen {
    size_t count;
    size_t least;     /* the bytes that they take when emptied */
    struct buf needs; /* of size_t: what each that can be cut needs beyond that, to be whole */
};

struct member {
    uint32_t hash; /* of its name */
    bool cut;
    size_t index;
};

static size_t minus(size_t a, size_t b)
{
    return a > b ? a - b : 0;
}

size_t share_min_size(const struct container *container, struct item item)
{
    size_t cut = container->cut_all ? TINY_BYTES : CUT_BYTES + container->path_size + item.name.n;
    return can_cut(js_type(item.value)) && item.value.n > cut ? cut : item.value.n;
}

size_t share_spare(const struct container *container)
{
    return minus(container->room, CUT_BYTES + container->path_size);
}

static int by_size(const void *a, const void *b)
{
    size_t x = *(const size_t *)a, y = *(const size_t *)b;
    return (x > y) - (x < y);
}

size_t share_equally(size_t *needs, size_t count, size_t room)
{
    if (count > 1)
        qsort(needs, count, sizeof *needs, by_size);
    for (size_t i = 0; i < count; room -= needs[i++])
        if (needs[i] > room / (count - i))
            return room / (count - i);
    return count > 0 ? needs[count - 1] : 0;
}

static size_t size_with(struct item item, size_t value_size)
{
    return item.name.n + (item.name.n > 0) + value_size + 1;
}

static void choose(struct chosen *chosen, const struct container *container, struct item item)
{
    size_t least = share_min_size(container, item), need = item.value.n - least;
    chosen->count++;
    chosen->least += size_with(item, least);
    if (need > 0)
        buf_add_bytes(&chosen->needs, &need, sizeof need);
}

/* Keeping every member means that a total which follows a long list is still shown. */
static bool choose_all(struct reader *r, const struct container *container, struct chosen *chosen)
{
    const char *at = container->first;
    for (struct item item; reader_next(r, container->type, &at, &item);) {
        choose(chosen, container, item);
        if (chosen->least > container->members_room) {
            chosen->count = chosen->least = chosen->needs.n = 0;
            return false;
        }
    }
    return true;
}

/* An item that fits the room goes in whole or waits for the next page. */
static void choose_first(struct reader *r, const struct container *container, struct chosen *chosen)
{
    const char *at = container->first;
    size_t room = share_spare(container), used = 0;
    for (struct item item; reader_next(r, container->type, &at, &item);) {
        size_t size = size_with(item, item.value.n), least = share_min_size(container, item);
        if (size > room && least < item.value.n) {
            size = size_with(item, least);
            size = size > room / LARGE_ITEMS_SHOWN ? size : room / LARGE_ITEMS_SHOWN;
        }
        used += size;
        if (used > room && (chosen->count > 0 || !container->at_least_one))
            break;
        choose(chosen, container, item);
    }
}

static int by_name(const void *a, const void *b)
{
    const struct member *x = a, *y = b;
    return x->hash != y->hash ? (x->hash > y->hash) - (x->hash < y->hash)
                              : by_size(&x->index, &y->index);
}

/* A pointer cannot tell two members of one name apart, so if either is cut, the page ends there. */
static size_t count_unambiguous(struct reader *r, const struct container *container,
                                struct share share)
{
    struct member *members = xcalloc(share.count, sizeof *members);
    struct buf scratch = {0};
    const char *at = container->first;
    struct item item;
    for (size_t i = 0; i < share.count && reader_next(r, JS_OBJECT, &at, &item); i++) {
        bool cut = item.value.n - share_min_size(container, item) > share.extra;
        members[i] = (struct member){hash_of(js_text(item.name, &scratch)), cut, i};
    }
    qsort(members, share.count, sizeof *members, by_name);

    size_t count = share.count;
    for (const struct member *m = members + 1; m < members + share.count; m++)
        if (m->hash == m[-1].hash && (m->cut || m[-1].cut) && m->index < count)
            count = m->index;
    buf_free(&scratch);
    free(members);
    return count;
}

struct share share_plan(struct reader *r, const struct container *container)
{
    struct chosen chosen = {0};
    size_t room = container->room;
    if (container->type != JS_OBJECT || !choose_all(r, container, &chosen)) {
        choose_first(r, container, &chosen);
        room = share_spare(container);
    }
    size_t *needs = (size_t *)(void *)chosen.needs.p, count = chosen.needs.n / sizeof *needs;
    struct share share = {chosen.count, share_equally(needs, count, minus(room, chosen.least))};
    if (container->type == JS_OBJECT && count > 0 && needs[count - 1] > share.extra)
        share.count = count_unambiguous(r, container, share);
    buf_free(&chosen.needs);
    return share;
}
