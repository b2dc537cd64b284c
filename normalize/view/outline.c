#include "normalize/view/outline.h"

#include <ctype.h>
#include <sys/param.h>

#include "json/json.h"

#define LEVELS_MAX 6
#define NODES_MAX 512

/* An object with more members is described as an array is: by what its values have in common. */
#define MEMBERS_MAX 40

struct range {
    size_t min, max;
};

/* The types that are told apart, in the order in which they are written. */
enum kind { STRING, NUMBER, BOOLEAN, NIL, OBJECT, WIDE_OBJECT, ARRAY, KIND_COUNT };

/* The union of all values that occur at one path, where the elements of an array share a path. */
struct node {
    struct span name; /* if the values are those of a member */
    size_t count;     /* of the values */
    size_t counts[KIND_COUNT];
    struct range lengths[KIND_COUNT];
    struct node *items[2];     /* the values of wide objects, and the elements of arrays */
    struct node *first, *next; /* the list of the members of other objects */
    bool more_members;         /* than that list holds */
};

struct outline {
    struct node *nodes[NODES_MAX]; /* owned; the first is the value's own */
    size_t node_count;
    size_t lines; /* of a string */
    struct buf scratch;

    /* For a string that holds JSON. */
    struct buf json, query;
    const struct node *json_node;
    bool is_json_lines;
};

static void add_value(struct outline *o, struct node *node, struct span value, unsigned level);
static void write_node(struct buf *out, const struct node *node, unsigned levels);

/* As a query spells it: bare if it is an identifier, and else as a JSON string. */
static void write_name(struct buf *out, struct span name)
{
    struct span inside = {name.p + 1, name.n - 2};
    bool bare = inside.n > 0 && !is_digit(inside.p[0]);
    for (size_t i = 0; bare && i < inside.n; i++)
        bare = (unsigned char)inside.p[i] < 0x80 && (isalnum(inside.p[i]) || inside.p[i] == '_');
    buf_add(out, bare ? inside : name);
}

/* Scanning */

/* NULL at the limit. */
static struct node *node_new(struct outline *o, struct span name)
{
    if (o->node_count == NODES_MAX)
        return NULL;
    struct node *node = o->nodes[o->node_count++] = xcalloc(1, sizeof *node);
    node->name = name;
    return node;
}

static void note(struct node *node, enum kind kind, size_t length)
{
    struct range *range = &node->lengths[kind];
    range->min = node->counts[kind]++ == 0 ? length : MIN(range->min, length);
    range->max = MAX(range->max, length);
}

static void add_string(struct outline *o, struct node *node, struct span string)
{
    struct span text = js_text(string, &o->scratch);
    size_t length = 0;
    for (size_t i = 0; i < text.n; i++)
        length += (text.p[i] & 0xc0) != 0x80;
    note(node, STRING, length);
    for (; node == o->nodes[0] && text.n > 0; span_cut(&text, '\n'))
        o->lines++;
}

static void add_items(struct outline *o, struct node *node, struct js_walk w, unsigned level)
{
    struct node **items = &node->items[!w.object];
    size_t length = 0;
    for (; js_next(&w); length++) {
        if (*items == NULL && level < LEVELS_MAX)
            *items = node_new(o, SPAN_NONE);
        add_value(o, *items, w.value, level + 1);
    }
    note(node, w.object ? WIDE_OBJECT : ARRAY, length);
}

/* Like objects have their members in one order, so the one that is `expected` usually matches. */
static struct node *find_member(struct outline *o, struct node *object, struct node *expected,
                                struct span name)
{
    if (expected != NULL && span_equal(expected->name, name))
        return expected;
    struct node **link = &object->first;
    size_t count = 0;
    for (; *link != NULL && !span_equal((*link)->name, name); link = &(*link)->next)
        count++;
    if (*link == NULL && count < MEMBERS_MAX)
        *link = node_new(o, name);
    object->more_members |= *link == NULL;
    return *link;
}

static void add_object(struct outline *o, struct node *node, struct span object, unsigned level)
{
    struct span names[MEMBERS_MAX], values[MEMBERS_MAX];
    size_t count = 0;
    for (struct js_walk w = js_members(object); js_next(&w); count++) {
        if (count == MEMBERS_MAX) {
            add_items(o, node, js_members(object), level);
            return;
        }
        names[count] = w.name;
        values[count] = w.value;
    }
    note(node, OBJECT, count);
    struct node *expected = node->first;
    for (size_t i = 0; i < count && level < LEVELS_MAX; i++) {
        struct node *member = find_member(o, node, expected, names[i]);
        add_value(o, member, values[i], level + 1);
        expected = member != NULL ? member->next : NULL;
    }
}

static void add_value(struct outline *o, struct node *node, struct span value, unsigned level)
{
    if (node == NULL)
        return;
    node->count++;
    enum js_type type = js_type(value);
    if (type == JS_STRING)
        add_string(o, node, value);
    else if (type == JS_ARRAY)
        add_items(o, node, js_elements(value), level);
    else if (type == JS_OBJECT)
        add_object(o, node, value, level);
    else
        note(node, type == JS_NUMBER ? NUMBER : type == JS_NULL ? NIL : BOOLEAN, 0);
}

/* Writes the path of `value` within `data`, as a query spells it. */
static void write_path(struct buf *out, struct span data, struct span value)
{
    size_t start = out->n;
    while (data.p != value.p) {
        struct js_walk w = js_items(data);
        size_t index = 0;
        while (js_next(&w) && w.at <= value.p)
            index++;
        if (w.object) {
            buf_add_string(out, out->n > start ? "." : "");
            write_name(out, w.name);
        } else {
            buf_printf(out, "[%zu]", index);
        }
        data = w.value;
    }
    buf_add_string(out, out->n > start ? "" : "@");
}

/* Follows the member that is most of each object, to an array's first element or to some names. */
static void write_first_step(struct buf *query, struct span json)
{
    for (unsigned level = 0; level < LEVELS_MAX; level++) {
        struct js_walk w = js_members(json);
        while (js_next(&w) && (w.value.n < json.n / 2 || js_is_empty(w.value)))
            continue;
        if (w.value.n == 0)
            break;
        buf_add_char(query, '.');
        write_name(query, w.name);
        json = w.value;
    }
    buf_add_string(query, js_type(json) == JS_ARRAY ? "[0]" : "|keys(@)[:20]");
}

static void add_json_within(struct outline *o, struct span string, struct span data)
{
    struct span text = js_text(string, &o->scratch), start = span_trim(span_skip_bom(text));
    if ((!span_starts(start, "{") && !span_starts(start, "[")) ||
        js_parse_file(text, &o->json, &o->is_json_lines).error != JS_OK)
        return;
    struct node *node = node_new(o, SPAN_NONE);
    add_value(o, node, buf_span(&o->json), 1);
    o->json_node = node;
    buf_add_string(&o->query, "from_json(");
    write_path(&o->query, data, string);
    buf_add_char(&o->query, ')');
    write_first_step(&o->query, buf_span(&o->json));
}

struct outline *outline_new(struct span value, struct span data)
{
    struct outline *o = xcalloc(1, sizeof *o);
    add_value(o, node_new(o, SPAN_NONE), value, 1);
    if (js_type(value) == JS_STRING && data.n > 0)
        add_json_within(o, value, data);
    buf_free(&o->scratch);
    return o;
}

struct span outline_query(const struct outline *outline)
{
    return buf_span(&outline->query);
}

void outline_free(struct outline *outline)
{
    for (size_t i = 0; i < outline->node_count; i++)
        free(outline->nodes[i]);
    buf_free(&outline->json);
    buf_free(&outline->query);
    free(outline);
}

bool outline_is_wide(const struct outline *outline)
{
    return outline->nodes[0]->counts[WIDE_OBJECT] > 0 || outline->nodes[0]->more_members;
}

/* Writing */

static void write_members(struct buf *out, const struct node *node, unsigned levels)
{
    buf_add_char(out, '{');
    for (const struct node *member = node->first; member != NULL; member = member->next) {
        js_comma(out);
        write_name(out, member->name);
        buf_add_string(out, member->count < node->counts[OBJECT] ? "?:" : ":");
        write_node(out, member, levels);
    }
    buf_add_string(out, node->more_members ? ",...}" : "}");
}

static size_t kind_count(const struct node *node)
{
    size_t count = 0;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++)
        count += node->counts[kind] > 0;
    return count;
}

static void write_kind(struct buf *out, const struct node *node, enum kind kind, unsigned levels)
{
    static const char *const names[KIND_COUNT] = {"string", "number", "boolean", "null",
                                                  "object", "object", "array"};
    if (kind == OBJECT && node->first != NULL && levels > 1) {
        write_members(out, node, levels - 1);
        return;
    }
    buf_add_string(out, names[kind]);
    struct range range = node->lengths[kind];
    if (kind == STRING || kind >= OBJECT)
        buf_printf(out, range.min == range.max ? "(%zu)" : "(%zu-%zu)", range.min, range.max);
    const struct node *items = kind >= WIDE_OBJECT ? node->items[kind == ARRAY] : NULL;
    if (items != NULL && levels > 1) {
        bool several = kind_count(items) > 1;
        buf_add_string(out, several ? " of (" : " of ");
        write_node(out, items, levels - 1);
        buf_add_string(out, several ? ")" : "");
    }
}

static void write_node(struct buf *out, const struct node *node, unsigned levels)
{
    size_t start = out->n;
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        if (node->counts[kind] == 0)
            continue;
        if (out->n > start)
            buf_add_char(out, '|');
        write_kind(out, node, kind, levels);
    }
}

unsigned outline_write(struct buf *out, const struct outline *outline, size_t room)
{
    size_t start = out->n;
    for (unsigned levels = LEVELS_MAX; levels > 0; levels--) {
        write_node(out, outline->nodes[0], levels);
        if (outline->lines > 1)
            buf_printf(out, " in %zu lines", outline->lines);
        if (outline->json_node != NULL) {
            buf_add_string(out, outline->is_json_lines ? " of JSON Lines: " : " of JSON: ");
            write_node(out, outline->json_node, MAX(levels - 1, 1));
        }
        if (out->n - start <= room)
            return levels;
        out->n = start;
    }
    return 0;
}
