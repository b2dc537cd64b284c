#include "proxy/frontend/rest/query_string.h"

#include "normalize/schema.h"
#include "proxy/frontend/paths.h"
#include "json/json.h"

static struct span decode(struct query_string *query, struct span sent)
{
    size_t start = query->text.n;
    url_decode_query(&query->text, sent);
    return span_after(buf_span(&query->text), start);
}

static bool is_option(struct span name)
{
    return span_is(name, "_model_type") || span_is(name, "_max_tokens") ||
           span_is(name, "_format") || span_is(name, "_query") || span_is(name, "_refresh");
}

static size_t count_parameters(struct span sent)
{
    size_t count = 0;
    while (sent.n > 0)
        count += span_cut(&sent, '&').n > 0;
    return count;
}

bool query_string_read(struct query_string *query, struct span sent, struct call_options *options,
                       struct buf *why)
{
    size_t count = count_parameters(sent);
    if (count == 0)
        return true;
    if (count > QUERY_PARAMETERS_MAX) {
        buf_printf(why, "The query has more than %d parameters; send a JSON body",
                   QUERY_PARAMETERS_MAX);
        return false;
    }
    query->parameters = xmalloc(count * sizeof *query->parameters);
    buf_room(&query->text, sent.n); /* decoding never lengthens, so the text will not move */
    while (sent.n > 0) {
        struct span pair = span_cut(&sent, '&'), rest = pair;
        if (pair.n == 0)
            continue;
        struct span name = decode(query, span_cut(&rest, '=')), value = decode(query, rest);
        if (utf8_valid_size(name) < name.n || utf8_valid_size(value) < value.n) {
            buf_printf(why, "The query's \"%.*s\" is not UTF-8", SPAN_ARG(pair));
            return false;
        }
        if (!is_option(name))
            query->parameters[query->count++] = (struct parameter){name, value};
        else if (!call_option_set(options, span_after(name, 1), value, why))
            return false;
    }
    return true;
}

/* The type that the text has if it is read as JSON, or 0. */
static unsigned type_as_json(struct span text)
{
    struct js_scan scan = js_parse(text, JS_STRICT, NULL);
    return scan.value.n == text.n ? schema_type_of(scan.value) : 0;
}

/* "True" is how Python's `requests` writes it. */
static struct span as_boolean(struct span text)
{
    if (span_is_nocase(text, "true") || span_is(text, "1"))
        return SPAN("true");
    return span_is_nocase(text, "false") || span_is(text, "0") ? SPAN("false") : SPAN_NONE;
}

/* A value is a string unless the schema asks for something else. False if it fits no type. */
static bool write_value(struct buf *out, struct span text, unsigned types)
{
    bool may_be_string = types == 0 || (types & SCHEMA_STRING);
    unsigned literal = may_be_string ? types & ~(unsigned)SCHEMA_NULL : types;
    if (literal != SCHEMA_STRING && (type_as_json(text) & literal & ~(unsigned)SCHEMA_STRING))
        buf_add(out, text);
    else if (may_be_string)
        js_quote(out, text);
    else if ((types & SCHEMA_BOOLEAN) && as_boolean(text).n > 0)
        buf_add(out, as_boolean(text));
    else
        return false;
    return true;
}

static bool refuse_value(struct buf *why, const struct parameter *parameter, unsigned types)
{
    buf_printf(why, "The argument \"%.*s\" must be ", SPAN_ARG(parameter->name));
    schema_describe_types(why, types);
    buf_printf(why, ", not \"%.*s\"", SPAN_ARG(parameter->value));
    return false;
}

/* The next parameter that has this one's name, or NULL. */
static struct parameter *next_alike(const struct query_string *query, struct parameter *from)
{
    for (struct parameter *p = from + 1; p < query->parameters + query->count; p++)
        if (p->name.p != NULL && span_equal(p->name, from->name))
            return p;
    return NULL;
}

static bool write_array(struct query_string *query, struct parameter *first, unsigned types,
                        struct buf *out, struct buf *why)
{
    buf_add_char(out, '[');
    for (struct parameter *p = first, *next; p != NULL; p = next) {
        js_comma(out);
        if (!write_value(out, p->value, types))
            return refuse_value(why, p, types);
        next = next_alike(query, p);
        p->name = SPAN_NONE;
    }
    buf_add_char(out, ']');
    return true;
}

static bool write_member(struct query_string *query, struct parameter *first, struct span schema,
                         struct buf *out, struct buf *why)
{
    struct argument argument = schema_argument(schema, first->name);
    if (!argument.declared && span_starts(first->name, "_")) {
        buf_printf(why,
                   "\"%.*s\" is no option (there are _model_type, _max_tokens, _format, _query and "
                   "_refresh)",
                   SPAN_ARG(first->name));
        return false;
    }
    js_comma(out);
    js_quote(out, first->name);
    buf_add_char(out, ':');
    bool repeated = next_alike(query, first) != NULL;
    if (!repeated && write_value(out, first->value, argument.types))
        return true;
    if (argument.types == 0 || (argument.types & SCHEMA_ARRAY))
        return write_array(query, first, argument.item_types, out, why);
    if (!repeated)
        return refuse_value(why, first, argument.types);
    buf_printf(why, "The argument \"%.*s\" is given twice, and is no array", SPAN_ARG(first->name));
    return false;
}

bool query_string_write_members(struct query_string *query, struct span schema, struct buf *out,
                                struct buf *why)
{
    for (size_t i = 0; i < query->count; i++)
        if (query->parameters[i].name.p != NULL &&
            !write_member(query, &query->parameters[i], schema, out, why))
            return false;
    return true;
}

void query_string_free(struct query_string *query)
{
    free(query->parameters);
    buf_free(&query->text);
}
