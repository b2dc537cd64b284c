#include "query/query_value.h"

struct value value_of_count(struct evaluation *e, size_t count)
{
    struct buf digits = {0};
    buf_add_uint(&digits, count);
    size_t n = digits.n;
    evaluation_reserve(e, n);
    return value_of_json((struct span){evaluation_keep(e, &digits), n});
}

struct value value_take_text(struct evaluation *e, struct buf *text)
{
    size_t n = text->n;
    if (n > UINT32_MAX)
        evaluation_fail(e, QUERY_LIMIT, "a string is longer than %u bytes", UINT32_MAX);
    const char *kept = evaluation_keep(e, text);
    return value_of_text((struct span){kept, evaluation_failed(e) ? 0 : n});
}

struct value value_take_items(struct evaluation *e, struct buf *items, enum js_type type)
{
    uint32_t n = evaluation_failed(e) ? 0 : (uint32_t)(items->n / sizeof(struct value));
    return (struct value){.items = evaluation_keep(e, items), .n = n, .type = type, .built = true};
}

void value_append(struct evaluation *e, struct buf *items, struct value item)
{
    if (evaluation_reserve(e, sizeof item))
        buf_add_bytes(items, &item, sizeof item);
}

const char *value_type_phrase(enum js_type type)
{
    static const char *const phrases[] = {
        [JS_NONE] = "an &expression", [JS_NULL] = "null",        [JS_FALSE] = "a boolean",
        [JS_TRUE] = "a boolean",      [JS_NUMBER] = "a number",  [JS_STRING] = "a string",
        [JS_ARRAY] = "an array",      [JS_OBJECT] = "an object",
    };
    return phrases[type];
}

const char *value_type_name(enum js_type type)
{
    const char *phrase = value_type_phrase(type), *space = strchr(phrase, ' ');
    return space != NULL ? space + 1 : phrase;
}

bool value_is_true(struct value value)
{
    if (value.built)
        return value.n > 0;
    if (value.type == JS_ARRAY || value.type == JS_OBJECT)
        return !js_is_empty(value_json(value));
    if (value.type == JS_STRING)
        return value.n > strlen("\"\"");
    return value.type == JS_TRUE || value.type == JS_NUMBER;
}

struct span value_text(struct evaluation *e, struct value string)
{
    if (!evaluation_read(e, string.n))
        return SPAN("");
    if (string.built)
        return value_json(string);
    struct span text = js_text(value_json(string), &e->scratch);
    if (text.p != e->scratch.p)
        return text;
    char *copy = evaluation_alloc(e, text.n);
    return copy != NULL ? (struct span){memcpy(copy, text.p, text.n), text.n} : SPAN("");
}

struct items value_items(struct value container)
{
    struct items items = {.container = container};
    if (!container.built)
        items.walk = js_items(value_json(container));
    return items;
}

bool items_next(struct evaluation *e, struct items *items)
{
    const struct value *container = &items->container;
    if (container->built) {
        if (items->next == container->n)
            return false;
        if (container->type == JS_OBJECT)
            items->name = container->items[items->next++];
        items->value = container->items[items->next++];
        return evaluation_spend(e, 1);
    }
    const char *start = items->walk.at;
    bool found = js_next(&items->walk);
    if (!evaluation_read(e, (size_t)(items->walk.at - start)) || !found)
        return false;
    if (container->type == JS_OBJECT)
        items->name = value_of_json(items->walk.name);
    items->value = value_of_json(items->walk.value);
    return true;
}

size_t value_count(struct evaluation *e, struct value container)
{
    if (container.built)
        return container.type == JS_OBJECT ? container.n / 2 : container.n;
    size_t count = 0;
    for (struct items i = value_items(container); items_next(e, &i);)
        count++;
    return count;
}

struct value value_expand(struct evaluation *e, struct value container)
{
    if (container.built)
        return container;
    struct buf items = {0};
    for (struct items i = value_items(container); items_next(e, &i);) {
        if (container.type == JS_OBJECT)
            value_append(e, &items, i.name);
        value_append(e, &items, i.value);
    }
    return value_take_items(e, &items, container.type);
}

/* Escapes only make a name longer, so most names are ruled out without being decoded. */
static bool is_named(struct evaluation *e, struct span string, struct span name)
{
    if (string.n < name.n + 2 || (name.n > 0 && string.p[1] != name.p[0] && string.p[1] != '\\'))
        return false;
    return span_equal(js_text(string, &e->scratch), name);
}

bool value_member(struct evaluation *e, struct value object, struct span name, struct value *out)
{
    bool found = false;
    if (object.built) {
        for (struct items i = value_items(object); items_next(e, &i);) {
            if (span_equal(value_text(e, i.name), name)) {
                *out = i.value;
                found = true;
            }
        }
        return found;
    }
    size_t members = 0;
    for (struct js_walk w = js_members(value_json(object)); js_next(&w); members++) {
        if (is_named(e, w.name, name)) {
            *out = value_of_json(w.value);
            found = true;
        }
    }
    evaluation_spend(e, members + object.n / BYTES_PER_STEP);
    return found;
}

static void check_depth(struct evaluation *e, size_t depth)
{
    if (depth > JS_DEPTH_MAX)
        evaluation_fail(e, QUERY_LIMIT, "the result is nested deeper than %d", JS_DEPTH_MAX);
}

static void write_value(struct evaluation *e, struct buf *out, struct value value, size_t depth)
{
    size_t before = out->n;
    if (!value.built) {
        struct js_scan scan = js_scan(value_json(value), JS_ANY_DEPTH, out);
        check_depth(e, depth + scan.depth);
        evaluation_read(e, value.n);
    } else if (value.type == JS_STRING) {
        js_quote(out, value_json(value));
        evaluation_read(e, out->n - before);
    } else {
        check_depth(e, depth + 1);
        buf_add_char(out, value.type == JS_OBJECT ? '{' : '[');
        for (struct items i = value_items(value); items_next(e, &i);) {
            js_comma(out);
            if (value.type == JS_OBJECT) {
                write_value(e, out, i.name, depth);
                buf_add_char(out, ':');
            }
            write_value(e, out, i.value, depth + 1);
        }
        buf_add_char(out, value.type == JS_OBJECT ? '}' : ']');
    }
    if (out->n > query_output_limit(e->input.n))
        evaluation_fail(e, QUERY_LIMIT, "the result is larger than %zu bytes",
                        query_output_limit(e->input.n));
}

void value_write(struct evaluation *e, struct buf *out, struct value value)
{
    if (!evaluation_failed(e))
        write_value(e, out, value, 0);
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

size_t text_first_length(struct span text)
{
    size_t n = text.n > 0;
    while (n < text.n && continues_character(text.p[n]))
        n++;
    return n;
}

size_t text_length(struct span text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.n; i++)
        count += !continues_character(text.p[i]);
    return count;
}

size_t text_offset(struct span text, size_t count)
{
    size_t at = 0;
    for (; count > 0 && at < text.n; count--)
        at += text_first_length(span_after(text, at));
    return at;
}
