#include "normalize/conform.h"

#include <sys/param.h>

#include "base/regex.h"
#include "normalize/schema.h"
#include "json/json.h"

#define SCHEMAS_MAX 32
#define NOTE_SCHEMA "{\"type\":\"string\"}"

/* The subschemas that may apply to one value. */
struct schemas {
    struct span root, items[SCHEMAS_MAX];
    size_t count;
    bool unknown; /* there are more, or a $ref leads elsewhere */
};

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
        struct span target = schema_resolve(set->root, ref);
        set->unknown |= target.n == 0;
        add_schema(set, target);
    }
    for (size_t i = 0; i < COUNT(combinators); i++)
        for (struct js_walk w = js_elements(js_get(schema, combinators[i])); js_next(&w);)
            add_schema(set, w.value);
    add_schema(set, js_get(schema, "then"));
    add_schema(set, js_get(schema, "else"));
    for (struct js_walk w = js_members(js_get(schema, "dependentSchemas")); js_next(&w);)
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
    struct schemas member = {.root = set->root};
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
    struct schemas element = {.root = set->root, .unknown = HAS(set, "uniqueItems")};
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

static void write_string(struct buf *out, const struct schemas *set, struct span whole,
                         struct span cut)
{
    const char *at = whole.p + 1, *end = whole.p + whole.n - 1;
    size_t shown = cut.n > 0 ? cut.n - 1 : 0;
    if (shown > 0 && (shown >= whole.n || memcmp(cut.p, whole.p, shown) != 0))
        at = end; /* the envelope has a reference to an attachment in its place */
    for (size_t left = largest(set, "minLength"); left > 0 && at < end; left--)
        at += MAX(js_character_size(at, end + 1), 1);
    at = MIN(end, MAX(at, whole.p + shown));
    buf_add(out, span_between(whole.p, at));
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

static struct schemas schemas_of_root(struct span schema)
{
    struct schemas set = {.root = schema};
    add_schema(&set, schema);
    return set;
}

void conform_cut(struct buf *out, struct span schema, struct span whole, struct span cut)
{
    struct schemas set = schemas_of_root(schema);
    write_value(out, &set, whole, cut);
}

/* Notes */

/* Whether it has a say about members that it does not name. */
static bool is_closed(struct span schema)
{
    struct span additional = js_get(schema, "additionalProperties");
    struct span unevaluated = js_get(schema, "unevaluatedProperties");
    return js_type(additional) == JS_FALSE || !js_is_empty(additional) ||
           js_type(unevaluated) == JS_FALSE || !js_is_empty(unevaluated);
}

static bool can_make_room(const struct schemas *set)
{
    struct span type = js_get(set->root, "type");
    return !set->unknown && !HAS(set, "const", "enum", "$dynamicRef", "$recursiveRef") &&
           (js_type(type) != JS_STRING || js_is(type, "object"));
}

bool conform_allows_note(struct span schema)
{
    struct schemas set = schemas_of_root(schema);
    for (size_t i = 0; i < set.count; i++)
        if (is_closed(set.items[i]))
            return false;
    return can_make_room(&set) && !HAS(&set, "patternProperties", "propertyNames", "maxProperties");
}

static bool may_match_note(struct span pattern)
{
    enum { STEPS = 10000 };
    struct buf scratch = {0};
    struct regex *regex = regex_new(js_text(pattern, &scratch), &(struct regex_error){0});
    buf_free(&scratch);
    if (regex == NULL)
        return true;
    struct regex_matcher *matcher = regex_matcher_new(regex, STEPS);
    enum match match = regex_match(matcher, SPAN(NOTE_NAME));
    regex_matcher_free(matcher);
    regex_free(regex);
    return match != MATCH_NO;
}

static void write_either(struct buf *out, const char *ours, struct span schema)
{
    buf_printf(out, "{\"anyOf\":[%s,%.*s]}", ours, SPAN_ARG(schema));
}

static void write_patterns(struct buf *out, struct span patterns)
{
    buf_add_char(out, '{');
    for (struct js_walk w = js_members(patterns); js_next(&w);) {
        js_comma(out);
        buf_printf(out, "%.*s:", SPAN_ARG(w.name));
        if (may_match_note(w.name))
            write_either(out, NOTE_SCHEMA, w.value);
        else
            buf_add(out, w.value);
    }
    buf_add_char(out, '}');
}

static void write_with_room(struct buf *out, const struct schemas *set, struct span json);

/* Writes a keyword's value with room for the note. False if the keyword takes none away. */
static bool write_widened(struct buf *out, const struct schemas *set, const struct js_walk *w)
{
    int64_t most;
    if (js_is(w->name, "properties") && js_type(w->value) == JS_OBJECT) {
        write_with_room(out, set, w->value);
        out->n--;
        if (js_get(w->value, NOTE_NAME).n == 0)
            js_add_member(out, NOTE_NAME, SPAN(NOTE_SCHEMA));
        buf_add_char(out, '}');
    } else if (js_is(w->name, "patternProperties")) {
        write_patterns(out, w->value);
    } else if (js_is(w->name, "propertyNames")) {
        write_either(out, "{\"const\":\"" NOTE_NAME "\"}", w->value);
    } else if (js_is(w->name, "maxProperties") && js_to_int(w->value, &most) && most >= 0) {
        buf_add_uint(out, (uint64_t)most + 1);
    } else {
        return false;
    }
    return true;
}

/* Copies a part of the root schema, and widens those of the set that are within it. */
static void write_with_room(struct buf *out, const struct schemas *set, struct span json)
{
    bool applies = false, holds_any = false;
    for (size_t i = 0; i < set->count; i++) {
        applies |= set->items[i].p == json.p;
        holds_any |= set->items[i].p >= json.p && set->items[i].p < json.p + json.n;
    }
    if (!holds_any) {
        buf_add(out, json);
        return;
    }
    buf_add_char(out, json.p[0]);
    for (struct js_walk w = js_items(json); js_next(&w);) {
        js_comma(out);
        buf_add(out, w.name);
        buf_add_string(out, w.object ? ":" : "");
        if (!applies || !write_widened(out, set, &w))
            write_with_room(out, set, w.value);
    }
    if (applies && js_get(json, "properties").n == 0 && (json.p == set->root.p || is_closed(json)))
        js_add_member(out, "properties", SPAN("{\"" NOTE_NAME "\":" NOTE_SCHEMA "}"));
    buf_add_char(out, json.p[json.n - 1]);
}

bool conform_write_schema(struct buf *out, struct span schema)
{
    struct schemas set = schemas_of_root(schema);
    if (set.count == 0 || !can_make_room(&set) ||
        js_parse(schema, JS_LENIENT, NULL).error != JS_OK) /* too deep to copy by recursion */
        return false;
    write_with_room(out, &set, schema);
    return true;
}

size_t conform_open_note(struct buf *out, struct span object, struct span note)
{
    const struct span opening = SPAN("{\"" NOTE_NAME "\":\"");
    buf_add(out, opening);
    buf_add(out, note);
    if (span_starts(object, opening.p)) {
        buf_add(out, note.p[note.n - 1] == '.' ? SPAN(" ") : SPAN(". "));
        return opening.n;
    }
    buf_add(out, js_is_empty(object) ? SPAN("\"") : SPAN("\","));
    return strlen("{");
}
