#include "normalize/conform.h"

#include <sys/param.h>

#include "json/json.h"

#define SCHEMAS_MAX 32
#define NOTE_NAME "_cut"

/* The subschemas that may apply to one value. */
struct schemas {
    struct span root, items[SCHEMAS_MAX];
    size_t count;
    bool unknown;      /* there are more, or a $ref leads elsewhere */
    struct span *note; /* shared by all values, and absent once it has been written */
};

/* Follows a $ref within the document, such as #/$defs/Row. */
static struct span resolve(struct span root, struct span ref)
{
    struct buf scratch = {0};
    struct span path = js_text(ref, &scratch), target = SPAN_NONE;
    if (span_is(span_cut(&path, '/'), "#"))
        target = root;
    while (path.n > 0) {
        char *name = span_dup(span_cut(&path, '/'));
        target = js_get(target, name);
        free(name);
    }
    buf_free(&scratch);
    return target;
}

static void add_schema(struct schemas *set, struct span schema)
{
    static const char *const combinators[] = {"allOf", "anyOf", "oneOf"};
    if (js_type(schema) != JS_OBJECT)
        return;
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].p == schema.p)
            return;
    set->unknown |= set->count == SCHEMAS_MAX;
    if (set->unknown)
        return;
    set->items[set->count++] = schema;
    struct span ref = js_get(schema, "$ref");
    if (ref.n > 0) {
        struct span target = resolve(set->root, ref);
        set->unknown |= target.n == 0;
        add_schema(set, target);
    }
    for (size_t i = 0; i < COUNT(combinators); i++)
        for (struct js_walk w = js_elements(js_get(schema, combinators[i])); js_next(&w);)
            add_schema(set, w.value);
}

static bool has_any(const struct schemas *set, const char *const *keywords)
{
    for (; *keywords != NULL; keywords++)
        for (size_t i = 0; i < set->count; i++)
            if (js_get(set->items[i], *keywords).n > 0)
                return true;
    return false;
}

#define HAS(set, ...) has_any(set, (const char *const[]){__VA_ARGS__, NULL})

static size_t largest(const struct schemas *set, const char *keyword)
{
    int64_t most = 0, number = 0;
    for (size_t i = 0; i < set->count; i++)
        if (js_to_int(js_get(set->items[i], keyword), &number))
            most = MAX(most, number);
    return (size_t)most;
}

static bool must_stay_whole(const struct schemas *set, enum js_type type)
{
    if (set->unknown || HAS(set, "const", "enum", "not", "if", "$dynamicRef", "$recursiveRef"))
        return true;
    if (type == JS_STRING)
        return HAS(set, "pattern", "format", "contentEncoding", "oneOf");
    if (type == JS_ARRAY)
        return HAS(set, "contains", "unevaluatedItems");
    return type != JS_OBJECT || HAS(set, "dependencies", "dependentRequired", "dependentSchemas",
                                    "unevaluatedProperties");
}

static struct schemas schemas_of_member(const struct schemas *set, const char *name)
{
    struct schemas member = {.root = set->root, .note = set->note};
    for (size_t i = 0; i < set->count; i++) {
        struct span own = js_get(js_get(set->items[i], "properties"), name);
        add_schema(&member, own.n > 0 ? own : js_get(set->items[i], "additionalProperties"));
        for (struct js_walk w = js_members(js_get(set->items[i], "patternProperties"));
             js_next(&w);)
            add_schema(&member, w.value);
    }
    return member;
}

static struct schemas schemas_of_elements(const struct schemas *set)
{
    static const char *const keywords[] = {"items", "prefixItems", "additionalItems"};
    struct schemas element = {
        .root = set->root, .unknown = HAS(set, "uniqueItems"), .note = set->note};
    for (size_t i = 0; i < set->count; i++) {
        for (size_t k = 0; k < COUNT(keywords); k++) {
            struct span value = js_get(set->items[i], keywords[k]);
            add_schema(&element, value);
            for (struct js_walk w = js_elements(value); js_next(&w);)
                add_schema(&element, w.value);
        }
    }
    return element;
}

static bool is_required(const struct schemas *set, const char *name)
{
    for (size_t i = 0; i < set->count; i++)
        for (struct js_walk w = js_elements(js_get(set->items[i], "required")); js_next(&w);)
            if (js_is(w.value, name))
                return true;
    return false;
}

/* The bytes of the character at `p`, within a JSON string. A surrogate pair is one character. */
static size_t character_size(const char *p, const char *end)
{
    struct span rest = span_between(p, end);
    size_t size = 1, escape = strlen("\\u0000");
    if (span_starts(rest, "\\u")) {
        bool is_high = (p[2] | 0x20) == 'd' && strchr("89abAB", p[3]) != NULL;
        return is_high && span_starts(span_after(rest, escape), "\\u") ? 2 * escape : escape;
    }
    while (size < rest.n && (p[size] & 0xc0) == 0x80)
        size++;
    return *p == '\\' ? 2 : size;
}

static void write_string(struct buf *out, const struct schemas *set, struct span whole,
                         struct span cut)
{
    const char *at = whole.p + 1, *end = whole.p + whole.n - 1;
    size_t shown = cut.n > 0 ? cut.n - 1 : 0;
    if (shown > 0 && (shown >= whole.n || memcmp(cut.p, whole.p, shown) != 0))
        at = end; /* the envelope has a reference to an attachment in its place */
    for (size_t left = largest(set, "minLength"); left > 0 && at < end; left--)
        at += character_size(at, end);
    at = MIN(end, MAX(at, whole.p + shown));
    buf_add(out, span_between(whole.p, at));
    if (at < end && set->note->n > 0 && !HAS(set, "maxLength")) {
        buf_printf(out, "\\n[%.*s]", (int)set->note->n - 2, set->note->p + 1);
        *set->note = SPAN_NONE;
    }
    buf_add_char(out, '"');
}

static void write_value(struct buf *out, const struct schemas *set, struct span whole,
                        struct span cut);

/* Under oneOf, an empty array or an object that lacks a member could match a second branch. */
static void write_array(struct buf *out, const struct schemas *set, struct span whole,
                        struct span cut)
{
    struct schemas element = schemas_of_elements(set);
    size_t least = MAX(largest(set, "minItems"), (size_t)HAS(set, "oneOf")), count = 0;
    struct js_walk shown = js_elements(cut);
    bool is_shown = true;
    buf_add_char(out, '[');
    for (struct js_walk w = js_elements(whole); js_next(&w); count++) {
        is_shown = is_shown && js_next(&shown);
        if (!is_shown && count >= least)
            break;
        js_comma(out);
        write_value(out, &element, w.value, is_shown ? shown.value : SPAN_NONE);
    }
    buf_add_char(out, ']');
}

static void write_object(struct buf *out, const struct schemas *set, struct span whole,
                         struct span cut)
{
    size_t least = HAS(set, "oneOf") ? SIZE_MAX : largest(set, "minProperties"), count = 0;
    struct js_walk shown = js_members(cut);
    struct buf name = {0};
    bool is_shown = true;
    buf_add_char(out, '{');
    for (struct js_walk w = js_members(whole); js_next(&w); name.n = 0, count++) {
        is_shown = is_shown && js_next(&shown);
        js_unquote(&name, w.name);
        if (!is_shown && count >= least && !is_required(set, buf_string(&name)))
            continue;
        struct schemas member = schemas_of_member(set, buf_string(&name));
        js_comma(out);
        buf_add(out, w.name);
        buf_add_char(out, ':');
        write_value(out, &member, w.value, is_shown ? shown.value : SPAN_NONE);
    }
    buf_add_char(out, '}');
    buf_free(&name);
}

/* `cut` is absent for a value that the view left out, and that has to be there. */
static void write_value(struct buf *out, const struct schemas *set, struct span whole,
                        struct span cut)
{
    enum js_type type = js_type(whole);
    if (span_equal(whole, cut) || (cut.n > 0 && js_type(cut) != type) || must_stay_whole(set, type))
        buf_add(out, whole);
    else if (type == JS_STRING)
        write_string(out, set, whole, cut);
    else if (type == JS_ARRAY)
        write_array(out, set, whole, cut);
    else
        write_object(out, set, whole, cut);
}

static bool has_room_for_note(const struct schemas *set, struct span whole)
{
    for (size_t i = 0; i < set->count; i++) {
        struct span others = js_get(set->items[i], "additionalProperties");
        if (js_type(others) == JS_FALSE || !js_is_empty(others) ||
            js_get(js_get(set->items[i], "properties"), NOTE_NAME).n > 0)
            return false;
    }
    return js_type(whole) == JS_OBJECT && js_get(whole, NOTE_NAME).n == 0 &&
           !HAS(set, "patternProperties", "propertyNames", "maxProperties");
}

bool conform_cut(struct buf *out, struct span schema, struct span whole, struct span cut,
                 struct span note)
{
    struct span member = SPAN_NONE;
    struct schemas set = {.root = schema, .note = &note};
    add_schema(&set, schema);
    if (has_room_for_note(&set, whole)) {
        member = note;
        note = SPAN_NONE;
    }
    write_value(out, &set, whole, cut);
    if (span_equal(buf_span(out), whole))
        return false;
    if (member.n > 0) {
        out->n--;
        js_add_member(out, NOTE_NAME, member);
        buf_add_char(out, '}');
    }
    return true;
}
