/* One spelling for a JSON value, written in one pass; objects are then sorted in place. */
#include "json/json.h"

struct member {
    size_t at, name_length, length; /* within the output */
};

struct writer {
    const char *p, *end;
    struct buf *out, *duplicate;
};

static bool write_value(struct writer *w, char *const *ignore, size_t ignore_count);

/* Moves to the next name or value. False, and past it, at a closing bracket. */
static bool more(struct writer *w)
{
    while (is_blank(*w->p) || *w->p == ',' || *w->p == ':')
        w->p++;
    if (*w->p != '}' && *w->p != ']')
        return true;
    w->p++;
    return false;
}

static struct span take_scalar(struct writer *w)
{
    const char *start = w->p;
    w->p = js_skip(start, w->end);
    return span_between(start, w->p);
}

static int by_name(const void *left, const void *right, void *text)
{
    const struct member *a = left, *b = right;
    size_t shorter = a->name_length < b->name_length ? a->name_length : b->name_length;
    /* Names include their closing quote, so none is the start of another. */
    return memcmp((char *)text + a->at, (char *)text + b->at, shorter);
}

static bool is_sorted(const struct member *members, size_t count, char *text)
{
    for (size_t i = 1; i < count; i++)
        if (by_name(&members[i - 1], &members[i], text) >= 0)
            return false;
    return true;
}

static bool sort_members(struct writer *w, struct member *members, size_t count)
{
    struct buf *out = w->out;
    size_t start = members[0].at, end = out->n;
    qsort_r(members, count, sizeof *members, by_name, out->p);
    buf_room(out, end - start + 1);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && by_name(&members[i - 1], &members[i], out->p) == 0) {
            buf_add_bytes(w->duplicate, out->p + members[i].at, members[i].name_length);
            return false;
        }
        buf_add_bytes(out, out->p + members[i].at, members[i].length);
        buf_add_char(out, ',');
    }
    memcpy(out->p + start, out->p + end, end - start);
    out->n = end;
    return true;
}

static bool write_object(struct writer *w, char *const *ignore, size_t ignore_count)
{
    struct buf list = {0};
    bool ok = true;
    buf_add_char(w->out, *w->p++);
    while (ok && more(w)) {
        size_t before = w->out->n;
        js_comma(w->out);
        struct member m = {.at = w->out->n};
        struct span name = take_scalar(w);
        js_respell(w->out, name);
        m.name_length = w->out->n - m.at;
        buf_add_char(w->out, ':');
        ok = more(w) && write_value(w, NULL, 0);
        m.length = w->out->n - m.at;
        if (js_is_among(name, (const char *const *)ignore, ignore_count))
            w->out->n = before;
        else
            buf_add_bytes(&list, &m, sizeof m);
    }
    size_t count = list.n / sizeof(struct member);
    struct member *members = (struct member *)list.p;
    ok = ok && (is_sorted(members, count, w->out->p) || sort_members(w, members, count));
    buf_add_char(w->out, '}');
    buf_free(&list);
    return ok;
}

static bool write_value(struct writer *w, char *const *ignore, size_t ignore_count)
{
    switch (*w->p) {
    case '{':
        return write_object(w, ignore, ignore_count);
    case '[':
        buf_add_char(w->out, *w->p++);
        while (more(w)) {
            js_comma(w->out);
            if (!write_value(w, NULL, 0))
                return false;
        }
        buf_add_char(w->out, ']');
        return true;
    case '"':
        js_respell(w->out, take_scalar(w));
        return true;
    default:
        buf_add(w->out, take_scalar(w));
        return true;
    }
}

bool js_canonical(struct buf *out, struct span value, char *const *ignore, size_t ignore_count,
                  struct buf *duplicate)
{
    struct writer w = {value.p, value.p + value.n, out, duplicate};
    return write_value(&w, ignore, ignore_count);
}
