/* Puts each block of a record into the object that it belongs to. */
#include "normalize/text/text.h"

#include "normalize/text/block.h"
#include "normalize/text/block_reader.h"
#include "normalize/text/classify.h"
#include "normalize/text/markdown_table.h"
#include "normalize/text/member_name.h"
#include "normalize/text/scalar.h"
#include "normalize/text/scope.h"
#include "json/json.h"

/*
 * Text that nests deeper is kept whole. The bound keeps time linear, since closing a level
 * copies it into the one around it, and a level adds at most two to the depth of the JSON.
 */
#define LEVELS_MAX 32
#define LEVELS_PER_BLOCK 2 /* an item, and the label on its line */

/* The bytes that tables may spend on repeating their columns' names: see object_add_table(). */
#define TABLE_NAME_BUDGET(text_size) (8 * (text_size) + 65536)

/*
 * Checks the blocks that go into one object. An object has no indentation, and has one `_text` and
 * one `_items`, so some runs of blocks would say something else in it than they did in the text.
 */

/* {0} is the state of an empty object. */
struct siblings {
    size_t count;
    struct block last;
    size_t introductions; /* runs of text that were followed by something other than text */
    bool has_items, items_ended, has_json_object;
};

#define TEMPLATE_INDENT_MIN 4

static bool is_plain_text(const struct block *block)
{
    return block->kind == BLOCK_TEXT && block->marker == MARKER_NONE;
}

/*
 * A block that is indented further than its sibling belongs to that sibling. The exceptions are
 * what string templates leave behind: their first line is stripped, and the lists that they fill
 * in are not indented.
 */
static bool indent_is_harmless(const struct siblings *siblings, const struct block *block)
{
    const struct block *last = &siblings->last;
    if (siblings->count == 0 || block->indent == last->indent)
        return true;
    if (block->marker != MARKER_NONE) {
        bool counts_on = block->marker == MARKER_NUMBER && last->marker == MARKER_NUMBER &&
                         block->number == last->number + 1;
        if (block->indent < last->indent || counts_on ||
            (siblings->count == 1 && is_plain_text(last)))
            return true;
    }
    return last->first && last->marker == MARKER_NONE && !is_plain_text(block) &&
           block->indent >= last->indent + TEMPLATE_INDENT_MIN;
}

/* Two lists, two JSON objects, or two captions with what each introduces, would become one. */
static bool stays_apart(struct siblings *siblings, const struct block *block)
{
    if (siblings->count > 0 && is_plain_text(&siblings->last) && !is_plain_text(block) &&
        ++siblings->introductions > 1)
        return false;
    if (block_is_item(block)) {
        bool restarts = block->marker == MARKER_NUMBER && block->number == 1 &&
                        siblings->last.marker == MARKER_NUMBER && siblings->last.number > 1;
        siblings->has_items = true;
        return !siblings->items_ended && !restarts;
    }
    siblings->items_ended |= siblings->has_items && block->marker == MARKER_NONE;
    if (block->kind != BLOCK_JSON || block->value.p[0] != '{')
        return true;
    bool first = !siblings->has_json_object;
    siblings->has_json_object = true;
    return first;
}

/* Notes the block. False if putting it beside the earlier ones would lose their arrangement. */
static bool siblings_add(struct siblings *siblings, const struct block *block)
{
    if (block->kind == BLOCK_HEADING || block->kind == BLOCK_RULE)
        return true;
    bool safe = indent_is_harmless(siblings, block) && stays_apart(siblings, block);
    siblings->last = *block;
    siblings->count++;
    return safe;
}

/* Whether a repeat of the last key may become key_2: it must read as one more value of that key. */
static bool siblings_may_repeat(const struct siblings *siblings, const struct block *block)
{
    if (siblings->last.kind != block->kind)
        return false;
    if (block->kind == BLOCK_LABEL)
        return true;
    bool yaml_item = block->marker == MARKER_BULLET && key_is_config_style(block->key) &&
                     block->key.n < ID_LENGTH_MIN;
    return !block->opens_paragraph && !yaml_item;
}

/* Levels */

struct level {
    struct scope scope;
    struct object object;
    struct siblings siblings;
    struct buf *out; /* where its value goes; nothing else writes there while it is open */
    size_t counted;  /* the number of its last item, if the items have counted up from 1 */
};

struct reader {
    struct level levels[LEVELS_MAX];
    size_t depth;
    struct name_builder builder;
    struct buf scratch;
    size_t table_name_budget;
    bool lossy; /* the object would not say what the text does, and is to be discarded */
};

static struct level *innermost(struct reader *reader)
{
    return &reader->levels[reader->depth - 1];
}

static struct object *open_level(struct reader *reader, struct scope scope, struct buf *out)
{
    struct level *level = &reader->levels[reader->depth++];
    *level = (struct level){.scope = scope, .out = out};
    return &level->object;
}

static void close_level(struct reader *reader)
{
    struct level *level = &reader->levels[--reader->depth];
    struct object *object = &level->object;
    if (level->scope.kind == SCOPE_LABEL)
        object_write_labelled(object, level->out);
    else if (level->scope.kind == SCOPE_ITEM && object->count == 1 && object->text_at > 0)
        scalar_write(level->out, buf_span(&object->text));
    else
        object_write(object, level->out);
    object_free(object);
}

/* Closes the levels that the block is not beneath. */
static void close_for(struct reader *reader, const struct block *block)
{
    size_t kept = 1;
    while (kept < reader->depth && scope_contains(&reader->levels[kept].scope, block))
        kept++;
    while (reader->depth > kept)
        close_level(reader);
}

static void add_title(struct object *object, const struct block *block)
{
    struct span title = scalar_strip_markup(block->key);
    if (block->kind == BLOCK_LABEL) { /* in **Title:** the colon hides the closing marks */
        title = scalar_strip_markup(block->line);
        title = span_ends(title, ":")
                    ? scalar_strip_markup(span_trim((struct span){title.p, title.n - 1}))
                    : block->key;
    }
    js_quote(object_member(object, SPAN("_title")), title);
}

static void open_section(struct reader *reader, const struct block *heading)
{
    struct span name = member_name_of_heading(&reader->builder, heading->key);
    struct buf *out =
        object_member(&innermost(reader)->object, name.n > 0 ? name : SPAN("_section"));
    struct scope scope = {.kind = SCOPE_SECTION, .number = heading->number};
    add_title(open_level(reader, scope, out), heading);
}

/* An item's place in the array stands for its number, unless the list skips or starts late. */
static void open_item(struct reader *reader, const struct block *block)
{
    struct level *list = innermost(reader);
    struct object *item = open_level(reader, scope_of_item(block), object_item(&list->object));
    if (block->marker != MARKER_NUMBER)
        return;
    if (block->number == 1 || block->number == list->counted + 1)
        list->counted = block->number;
    else
        buf_add_uint(object_member(item, SPAN("_number")), block->number);
}

/* The indentation that the fence shares with all its lines, which is not part of the code. */
static size_t shared_indent(const struct block *fence)
{
    size_t indent = fence->indent + fence->marker_width;
    for (struct span rest = fence->value; rest.n > 0;) {
        struct span line = span_cut(&rest, '\n');
        if (prefix_length(line, " ") < indent && span_trim(line).n > 0)
            return 0;
    }
    return indent;
}

static void add_code(struct object *object, const struct block *fence)
{
    struct buf *out = object_member(object, SPAN("_code"));
    buf_add(out, SPAN("{\"language\":"));
    js_quote(out, fence->key);
    buf_add(out, SPAN(",\"text\":\""));
    size_t indent = shared_indent(fence);
    for (struct span rest = fence->value; rest.n > 0;) {
        struct span line = span_cut(&rest, '\n');
        line.n -= span_ends(line, "\r");
        size_t spaces = prefix_length(line, " ");
        js_escape(out, span_after(line, spaces < indent ? spaces : indent));
        if (rest.n > 0)
            buf_add(out, SPAN("\\n"));
    }
    buf_add(out, SPAN("\"}"));
}

static void add_json(struct reader *reader, struct object *object, struct span json)
{
    if (js_type(json) != JS_OBJECT || js_is_empty(json)) {
        js_parse(json, JS_LENIENT, object_unlabelled(object, SPAN("_json")));
        return;
    }
    struct buf compact = {0}, *name = &reader->scratch;
    js_parse(json, JS_LENIENT, &compact);
    for (struct js_walk w = js_members(buf_span(&compact)); js_next(&w);) {
        name->n = 0;
        js_respell(name, w.name); /* so that "a" and "\u0061" are seen to be one name */
        buf_add(object_member(object, (struct span){name->p + 1, name->n - 2}), w.value);
    }
    buf_free(&compact);
}

/*
 * A key that comes back after others starts the next of several records, which one object would
 * merge. A count may share its name with a label, and a bullet with a plain line.
 */
static struct buf *add_key(struct reader *reader, const struct block *block, bool may_repeat)
{
    unsigned kind = 1U << (2 * block->marker + (block->kind == BLOCK_LABEL));
    enum name_use use;
    struct buf *out = object_key(&innermost(reader)->object,
                                 member_name(&reader->builder, block->key), kind, &use);
    reader->lossy |= use == NAME_SAME_AS_EARLIER || (use == NAME_SAME_AS_PREVIOUS && !may_repeat);
    return out;
}

static void add_pair(struct reader *reader, const struct block *pair, struct buf *out)
{
    struct buf *lines = &reader->scratch;
    if (pair->json) {
        js_parse(pair->value, JS_LENIENT, out);
        return;
    }
    lines->n = 0;
    for (struct span rest = pair->value; rest.n > 0;) {
        buf_add(lines, span_trim(span_cut(&rest, '\n')));
        buf_add_bytes(lines, "\n", rest.n > 0);
    }
    scalar_write_member(out, buf_span(&reader->builder.name), buf_span(lines));
}

static void add_block(struct reader *reader, const struct block *block)
{
    struct level *level = innermost(reader);
    bool may_repeat = siblings_may_repeat(&level->siblings, block);
    reader->lossy |= !siblings_add(&level->siblings, block);
    scope_add(&level->scope, block);
    if (block_is_item(block))
        open_item(reader, block);

    struct object *object = &innermost(reader)->object;
    switch (block->kind) {
    case BLOCK_TEXT:
        object_add_line(object, block->line);
        break;
    case BLOCK_PAIR:
        add_pair(reader, block, add_key(reader, block, may_repeat));
        break;
    case BLOCK_LABEL:
        open_level(reader, scope_of_label(block), add_key(reader, block, may_repeat));
        break;
    case BLOCK_HEADING:
        open_section(reader, block);
        break;
    case BLOCK_RULE:
        break;
    case BLOCK_CODE:
        add_code(object, block);
        break;
    case BLOCK_JSON:
        add_json(reader, object, block->value);
        break;
    case BLOCK_TABLE:
        reader->lossy |=
            !object_add_table(object, block, &reader->builder, &reader->table_name_budget);
        break;
    }
}

void text_keep_whole(struct buf *out, struct span text)
{
    buf_add(out, SPAN("{\"_text\":"));
    js_quote(out, text);
    buf_add_char(out, '}');
}

/* Writes the record. False, with nothing written, if that would lose or change something. */
static bool write_record(struct buf *out, struct span text, bool titled)
{
    size_t start = out->n;
    struct reader reader = {.table_name_budget = TABLE_NAME_BUDGET(text.n)};
    struct object *root = open_level(&reader, (struct scope){.kind = SCOPE_SECTION}, out);
    struct block_reader blocks = block_reader_of(text);
    if (titled && block_next(&blocks))
        add_title(root, &blocks.block);
    while (!reader.lossy && block_next(&blocks)) {
        close_for(&reader, &blocks.block);
        if (reader.depth + LEVELS_PER_BLOCK > LEVELS_MAX)
            reader.lossy = true;
        else
            add_block(&reader, &blocks.block);
    }
    while (reader.depth > 0)
        close_level(&reader);
    name_builder_free(&reader.builder);
    buf_free(&reader.scratch);
    if (reader.lossy)
        out->n = start;
    return !reader.lossy;
}

/* The text with a line feed for each lone carriage return, in `copy` if there is any. */
static struct span with_line_feeds(struct span text, struct buf *copy)
{
    for (struct span rest = text; rest.n > 0;) {
        struct span line = span_cut(&rest, '\r');
        size_t at = (size_t)(line.p - text.p) + line.n;
        if (at == text.n || span_starts(rest, "\n"))
            continue;
        if (copy->n == 0)
            buf_add(copy, text);
        copy->p[at] = '\n';
    }
    return copy->n > 0 ? buf_span(copy) : text;
}

bool text_is_document(struct span text)
{
    struct buf copy = {0};
    bool is_document = classify_as_document(with_line_feeds(text, &copy));
    buf_free(&copy);
    return is_document;
}

enum answer_format text_read(struct buf *out, struct span text)
{
    struct buf copy = {0};
    struct span lines = with_line_feeds(text, &copy);
    struct text_class class = classify_text(lines);
    if (!class.record || !write_record(out, lines, class.titled)) {
        text_keep_whole(out, text);
        class.format = FORMAT_TEXT;
    }
    buf_free(&copy);
    return class.format;
}
