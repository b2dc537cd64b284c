/* Finding several members, of an object and of objects within it, in one pass over its text. */
#include "json/json.h"

static size_t index_of(const struct js_pick *pick, struct span text)
{
    size_t i = 0;
    while (i < pick->count && !span_is(text, pick->names[i]))
        i++;
    return i;
}

/* The index of a member's name, or `count`. Few names have escapes. */
static size_t find_name(const struct js_pick *pick, struct span name)
{
    size_t i = index_of(pick, (struct span){name.p + 1, name.n - 2});
    if (i < pick->count || memchr(name.p, '\\', name.n) == NULL)
        return i;
    struct buf text = {0};
    js_unquote(&text, name);
    i = index_of(pick, buf_span(&text));
    buf_free(&text);
    return i;
}

static const char *skip_separators(const char *p)
{
    while (*p == ',' || *p == ':' || is_blank(*p))
        p++;
    return p;
}

/* Returns the end of the object that starts at `p`. */
static const char *pick_from(struct js_pick *pick, const char *p, const char *end)
{
    for (p++; *(p = skip_separators(p)) != '}';) {
        struct span name = span_between(p, js_skip(p, end));
        const char *value = skip_separators(name.p + name.n);
        size_t i = find_name(pick, name);
        bool is_first = i < pick->count && pick->values[i].p == NULL;
        bool descends = is_first && pick->inner != NULL && i == pick->inner_index && *value == '{';
        p = descends ? pick_from(pick->inner, value, end) : js_skip(value, end);
        if (is_first)
            pick->values[i] = span_between(value, p);
        else if (i < pick->count)
            pick->repeated = pick->names[i];
        else
            pick->has_others = true;
    }
    return p + 1;
}

static void clear_values(const struct js_pick *pick)
{
    for (size_t i = 0; i < pick->count; i++)
        pick->values[i] = SPAN_NONE;
    if (pick->inner != NULL)
        clear_values(pick->inner);
}

void js_pick(struct js_pick *pick, struct span object)
{
    clear_values(pick);
    if (js_type(object) == JS_OBJECT)
        pick_from(pick, object.p, object.p + object.n);
}
