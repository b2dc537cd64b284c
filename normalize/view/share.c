#include "normalize/view/share.h"

#include "normalize/view/hash.h"
#include "normalize/view/position.h"

/* How many items, each too large for the room, are shown side by side. */
#define SIDE_BY_SIDE 3

struct chosen {
    size_t count;
    size_t least;     /* the bytes that they take when cut to nothing */
    struct buf wants; /* of size_t: what each that can be cut needs beyond that, to be whole */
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

size_t share_least(const struct offer *offer, struct item item)
{
    size_t cut = offer->frugal ? TINY_BYTES : CUT_BYTES + offer->path_size + item.name.n;
    return can_cut(js_type(item.value)) && item.value.n > cut ? cut : item.value.n;
}

size_t share_spare(const struct offer *offer)
{
    return minus(offer->room, CUT_BYTES + offer->path_size);
}

static int by_size(const void *a, const void *b)
{
    size_t x = *(const size_t *)a, y = *(const size_t *)b;
    return (x > y) - (x < y);
}

size_t share_level(size_t *wants, size_t count, size_t room)
{
    if (count > 1)
        qsort(wants, count, sizeof *wants, by_size);
    for (size_t i = 0; i < count; room -= wants[i++])
        if (wants[i] > room / (count - i))
            return room / (count - i);
    return count > 0 ? wants[count - 1] : 0;
}

static size_t size_with(struct item item, size_t value_size)
{
    return item.name.n + (item.name.n > 0) + value_size + 1;
}

static void choose(struct chosen *chosen, const struct offer *offer, struct item item)
{
    size_t least = share_least(offer, item), want = item.value.n - least;
    chosen->count++;
    chosen->least += size_with(item, least);
    if (want > 0)
        buf_add_bytes(&chosen->wants, &want, sizeof want);
}

/* Keeping every member is what lets a total survive that stands after a long list. */
static bool choose_all(struct reader *r, const struct offer *offer, struct chosen *chosen)
{
    const char *at = offer->first;
    for (struct item item; reader_next(r, offer->type, &at, &item);) {
        choose(chosen, offer, item);
        if (chosen->least > offer->members_room) {
            chosen->count = chosen->least = chosen->wants.n = 0;
            return false;
        }
    }
    return true;
}

/* An item that fits the room goes in whole or waits for the next run. */
static void choose_first(struct reader *r, const struct offer *offer, struct chosen *chosen)
{
    const char *at = offer->first;
    size_t room = share_spare(offer), used = 0;
    for (struct item item; reader_next(r, offer->type, &at, &item);) {
        size_t size = size_with(item, item.value.n), least = share_least(offer, item);
        if (size > room && least < item.value.n) {
            size = size_with(item, least);
            size = size > room / SIDE_BY_SIDE ? size : room / SIDE_BY_SIDE;
        }
        used += size;
        if (used > room && (chosen->count > 0 || !offer->progress))
            break;
        choose(chosen, offer, item);
    }
}

static int by_name(const void *a, const void *b)
{
    const struct member *x = a, *y = b;
    return x->hash != y->hash ? (x->hash > y->hash) - (x->hash < y->hash)
                              : by_size(&x->index, &y->index);
}

/* A pointer cannot tell two members of one name apart, so if either is cut, a run ends between. */
static size_t count_unambiguous(struct reader *r, const struct offer *offer, struct share share)
{
    struct member *members = xcalloc(share.count, sizeof *members);
    struct buf scratch = {0};
    const char *at = offer->first;
    struct item item;
    for (size_t i = 0; i < share.count && reader_next(r, JS_OBJECT, &at, &item); i++) {
        bool cut = item.value.n - share_least(offer, item) > share.level;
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

struct share share_out(struct reader *r, const struct offer *offer)
{
    struct chosen chosen = {0};
    size_t room = offer->room;
    if (offer->type != JS_OBJECT || !choose_all(r, offer, &chosen)) {
        choose_first(r, offer, &chosen);
        room = share_spare(offer);
    }
    size_t *wants = (size_t *)(void *)chosen.wants.p, count = chosen.wants.n / sizeof *wants;
    struct share share = {chosen.count, share_level(wants, count, minus(room, chosen.least))};
    if (offer->type == JS_OBJECT && count > 0 && wants[count - 1] > share.level)
        share.count = count_unambiguous(r, offer, share);
    buf_free(&chosen.wants);
    return share;
}
