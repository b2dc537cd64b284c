#include "normalize/view/cut.h"

#include <sys/param.h>

#include "normalize/view/hash.h"

/* Which items of an array or object to show, and how much of each */

struct container {
    enum js_type type;
    const char *first;   /* the first item */
    size_t room;         /* for the items and all their cuts */
    size_t members_room; /* an object keeps every member if they fit in this when emptied */
    size_t path_size;    /* of the pointer to the array or object */
    bool cut_all;        /* cut all but tiny values */
    bool at_least_one;   /* show one item even without room */
};

struct share {
    size_t count; /* of items to show */
    size_t extra; /* the bytes that each may take beyond its minimum size */
};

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

/* The size below which cutting this item's value saves nothing. */
static size_t share_min_size(const struct container *container, struct item item)
{
    size_t cut = container->cut_all ? TINY_BYTES : CUT_BYTES + container->path_size + item.name.n;
    return can_cut(js_type(item.value)) && item.value.n > cut ? cut : item.value.n;
}

/* What is left of the room once the array, object or string has an entry in meta.omitted. */
static size_t share_spare(const struct container *container)
{
    return minus(container->room, CUT_BYTES + container->path_size);
}

static int by_size(const void *a, const void *b)
{
    size_t x = *(const size_t *)a, y = *(const size_t *)b;
    return (x > y) - (x < y);
}

/* Max-min fair share: the highest cap at which all `needs`, each capped, fit. Sorts `needs`. */
static size_t share_equally(size_t *needs, size_t count, size_t room)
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

static struct share share_plan(struct reader *r, const struct container *container)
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

/* Writing what is shown */

/* Each level of nesting rescans the value below it, so deeper values are left to later pages. */
#define DEPTH_MAX 16

/* The cutting of one part. */
struct job {
    const struct plan *plan;
    const struct render_options *options;
    enum part part;
    const char *start; /* of the part */
    struct reader *reader;
    struct buf *out;
    struct omitted *omitted;
    struct buf *path;
    struct buf *last_lines; /* meta.lines, for the last page of a string */
};

/* A string, array or object from some character or item on. */
struct rest {
    struct container container;
    struct span value;    /* all of it; absent in a later page */
    struct position from; /* its counts and lines. They are set in a later page only */
    unsigned depth;
};

static void add_rest(struct job *job, const struct rest *rest);

static struct rest rest_of(const struct job *job, struct span value, size_t room, unsigned depth)
{
    struct container container = {js_type(value), value.p + 1,  room,
                                  room,           job->path->n, job->plan->cut_all};
    return (struct rest){.container = container, .value = value, .depth = depth};
}

/* The start of a string, or of its rest. */
struct stretch {
    size_t size, characters, line_feeds;
};

/* As much as there is room for. It ends between lines unless its first line is too long. */
static struct stretch fitting_stretch(const struct job *job, const struct rest *rest)
{
    const struct container *container = &rest->container;
    struct stretch all = {0}, lines = {0};
    size_t room = share_spare(container), limit = rest->from.line_limit;
    for (size_t length;
         (length = js_character_size(container->first + all.size, job->reader->end)) > 0;) {
        if ((limit > 0 && all.line_feeds == limit) ||
            (all.size + length > room && (all.size > 0 || !container->at_least_one)))
            return lines.size > 0 ? lines : all;
        bool ends_line = is_line_feed(container->first + all.size, length);
        all = (struct stretch){all.size + length, all.characters + 1, all.line_feeds + ends_line};
        if (ends_line)
            lines = all;
    }
    return all;
}

static void add_stretch(struct job *job, const char *at, struct stretch stretch)
{
    size_t start = job->out->n;
    buf_add_char(job->out, '"');
    buf_add_bytes(job->out, at, stretch.size);
    buf_add_char(job->out, '"');
    struct span string = span_after(buf_span(job->out), start);
    job->reader->invalid |= js_parse(string, JS_STRICT, NULL).error != JS_OK;
}

static void add_cut_item(struct job *job, struct item item, size_t index, size_t room,
                         unsigned depth)
{
    size_t path_size = job->path->n;
    if (item.name.n > 0)
        omitted_extend_path(job->path, item.name);
    else
        buf_printf(job->path, "/%zu", index);
    struct rest rest = rest_of(job, item.value, depth < DEPTH_MAX ? room : 0, depth);
    add_rest(job, &rest);
    job->path->n = path_size;
}

static size_t add_items(struct job *job, const struct rest *rest, const char **at)
{
    const struct container *container = &rest->container;
    bool empty = container->room == 0 && container->members_room == 0 && !container->at_least_one;
    struct share share = empty ? (struct share){0} : share_plan(job->reader, container);
    struct item item;
    buf_add_char(job->out, container->type == JS_ARRAY ? '[' : '{');
    for (size_t i = 0; i < share.count && reader_next(job->reader, container->type, at, &item);
         i++) {
        js_comma(job->out);
        if (item.name.n > 0) {
            buf_add(job->out, item.name);
            buf_add_char(job->out, ':');
        }
        size_t room = share_min_size(container, item) + share.extra;
        if (item.value.n <= room)
            buf_add(job->out, item.value);
        else
            add_cut_item(job, item, i, share.extra > 0 ? room : 0, rest->depth + 1);
    }
    buf_add_char(job->out, container->type == JS_ARRAY ? ']' : '}');
    return share.count;
}

/* Cuts within a value are listed before its own, so a reader can append in the order given. */
static void add_rest(struct job *job, const struct rest *rest)
{
    enum js_type type = rest->container.type;
    const char *at = rest->container.first;
    struct stretch text = {0};
    if (type == JS_STRING) {
        text = fitting_stretch(job, rest);
        add_stretch(job, at, text);
        at += text.size;
    }
    size_t shown = type == JS_STRING ? text.characters : add_items(job, rest, &at);
    job->reader->invalid |= rest->container.at_least_one && shown == 0;
    struct position from = rest->from;
    if (reader_at_end(job->reader, type, at)) {
        if (from.lines > 0)
            omitted_write_lines(job->last_lines, from.line, from.lines - from.line + 1, from.lines);
        return;
    }
    if (rest->value.n > 0) {
        struct extent all = reader_measure(job->reader, rest->value);
        from = (struct position){.count = all.count, .line = 1, .lines = all.lines};
    }
    job->reader->invalid |= shown >= from.count;
    struct position next = {
        job->part, type, (size_t)(at - job->start), from.count - shown, from.line + text.line_feeds,
        from.lines};
    omitted_add(job->omitted, job->options, buf_span(job->path), shown, text.line_feeds, &next);
    if (rest->value.n > 0)
        omitted_describe(job->omitted, rest->value, at);
}

static struct job job_of(struct cutter *cutter, const struct plan *plan,
                         const struct render_options *options, enum part part)
{
    struct span whole = cutter->whole->parts[part];
    struct job job = {plan,
                      options,
                      part,
                      whole.p,
                      &cutter->readers[part],
                      &cutter->shown[part],
                      &cutter->omitted,
                      &cutter->path,
                      &cutter->last_lines};
    if (part == PART_CONTENT && cutter->whole->content_offset > 0)
        job.start -= cutter->whole->content_offset;
    job.reader->end = whole.p + whole.n;
    job.out->n = job.path->n = job.last_lines->n = 0;
    return job;
}

static void cut_page(struct cutter *cutter, const struct plan *plan, struct envelope *out)
{
    const struct position *page = cutter->page;
    struct job job = job_of(cutter, plan, out->options, page->part);
    struct rest rest = {.from = *page};
    rest.container = (struct container){page->type, job.start + page->offset, plan->room,
                                        .cut_all = plan->cut_all, .at_least_one = true};
    /* Only an object's first page looks ahead at all members, or each page would scan them again.
     */
    if (rest.container.first[-1] == '{')
        rest.container.members_room = MAX(plan->room, plan->members_room);
    add_rest(&job, &rest);

    out->code = 0;
    out->is_text = (out->is_text && page->part == PART_PAYLOAD) ||
                   (page->lines > 0 && sends_text_as_blocks(out->options));
    out->lines = buf_span(job.last_lines);
    out->layout = SPAN_NONE;
    memset(out->parts, 0, sizeof out->parts);
    out->parts[PART_PAYLOAD] = buf_span(job.out);
}

static struct span cut_part(struct cutter *cutter, struct job *job, size_t room)
{
    if (job->part != PART_PAYLOAD) {
        job->omitted = &cutter->omitted_meta;
        buf_printf(job->path, "/%s", part_name(job->part));
    }
    struct rest rest = rest_of(job, cutter->whole->parts[job->part], room, 0);
    if (job->part == PART_PAYLOAD) {
        bool error = cutter->whole->code != 0; /* always keep its code and message */
        rest.container.members_room = error ? SIZE_MAX : MAX(room, job->plan->members_room);
        rest.container.at_least_one = true;
    }
    add_rest(job, &rest);
    return buf_span(job->out);
}

/* The parts share the room as the members of an object do. */
static void cut_parts(struct cutter *cutter, const struct plan *plan, struct envelope *out)
{
    size_t least[PART_COUNT], needs[PART_COUNT];
    for (enum part part = 0; part < PART_COUNT; part++) {
        struct item item = {.value = out->parts[part]};
        least[part] = share_min_size(&(struct container){.cut_all = plan->cut_all}, item);
        needs[part] = item.value.n - least[part];
    }
    size_t extra = share_equally(needs, PART_COUNT, plan->room);
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (out->parts[part].n > least[part] + extra) {
            struct job job = job_of(cutter, plan, out->options, part);
            out->parts[part] = cut_part(cutter, &job, extra > 0 ? least[part] + extra : 0);
        }
    }
}

bool cutter_cut(struct cutter *cutter, const struct plan *plan,
                const struct render_options *options, struct envelope *out)
{
    *out = *cutter->whole;
    out->options = options;
    omitted_begin(&cutter->omitted);
    omitted_begin(&cutter->omitted_meta);
    bool is_data = cutter->page == NULL || cutter->page->part == PART_PAYLOAD;
    cutter->omitted.data = is_data ? cutter->whole->parts[PART_PAYLOAD] : SPAN_NONE;
    if (cutter->page != NULL)
        cut_page(cutter, plan, out);
    else
        cut_parts(cutter, plan, out);
    out->omitted = omitted_end(&cutter->omitted, plan->descriptions);
    out->omitted_meta = omitted_end(&cutter->omitted_meta, (struct description_room){0});
    return cutter->page == NULL || !cutter->readers[cutter->page->part].invalid;
}

void cutter_free(struct cutter *cutter)
{
    for (enum part part = 0; part < PART_COUNT; part++)
        buf_free(&cutter->shown[part]);
    omitted_free(&cutter->omitted);
    omitted_free(&cutter->omitted_meta);
    buf_free(&cutter->path);
    buf_free(&cutter->last_lines);
}
