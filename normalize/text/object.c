#include "normalize/text/object.h"

#include "json/json.h"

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
