/* The types of value.h that are kept as text and have nothing to do with HTTP. */
#include "base/rate.h"
#include "config/ini.h"

static char *read_any(struct value_input *input)
{
    return span_dup(input->text);
}

static char *read_line(struct value_input *input)
{
    if (has_control(input->text))
        return input_refuse(input, "holds a line break or another control character");
    return span_dup(input->text);
}

static char *read_file_name(struct value_input *input)
{
    return input_path(input, input->text);
}

static char *read_template(struct value_input *input)
{
    return span_starts(input->text, BUILT_IN_TEMPLATE) ? read_line(input) : read_file_name(input);
}

static char *read_variable(struct value_input *input)
{
    struct span value = input->text;
    struct span name = span_cut(&value, '=');
    if (name.n == input->text.n || !is_made_of(name, "_.-"))
        return input_refuse(input, "is not NAME=VALUE, with no blank before the \"=\"");
    return span_dup(input->text);
}

static char *read_rate(struct value_input *input)
{
    struct rate rate;
    if (!rate_read(&rate, input->text))
        return input_refuse(input, "is not a rate (try 100/s, 5/m, 1000/h or 5000/d)");
    return span_dup(input->text);
}

static char *read_checked(struct value_input *input, bool (*check)(const char *, struct buf *),
                          const char *what)
{
    char *text = span_dup(input->text);
    struct buf reason = {0};
    if (!check(text, &reason)) {
        free(text);
        text = input_refuse(input, "is not %s: %s", what, buf_string(&reason));
    }
    buf_free(&reason);
    return text;
}

static char *read_pattern(struct value_input *input)
{
    return read_checked(input, input->checks->pattern, "a pattern");
}

static char *read_model(struct value_input *input)
{
    return read_checked(input, input->checks->model_type, "usable");
}

static char *read_json_object(struct value_input *input)
{
    input->text = ini_unquote(input->text); /* an object cannot start with a quote of its own */
    return read_checked(input, input->checks->json_object, "a JSON object");
}

/* In a query, 'a.b' is a constant and "a.b" is one name, so quotes written out of habit would
 * quietly select something else. */
static bool is_quoted_query(struct span text)
{
    if (text.n < 2 || memchr(text.p + 1, text.p[0], text.n - 1) != text.p + text.n - 1)
        return false;
    struct span inside = {text.p + 1, text.n - 2};
    bool has_path = span_contains(inside, ".") || span_contains(inside, "[") ||
                    span_contains(inside, "(") || span_contains(inside, "{");
    return text.p[0] == '\'' || (text.p[0] == '"' && has_path);
}

#define QUOTED_QUERY "is in quotes, which a query takes as part of itself (remove them"

/* A condition in quotes would be a string, which is always true, or a member's name. */
static char *read_condition(struct value_input *input)
{
    struct span text = input->text;
    if (text.n > 1 && (text.p[0] == '"' || text.p[0] == '\'') &&
        memchr(text.p + 1, text.p[0], text.n - 1) == text.p + text.n - 1)
        return input_refuse(input, QUOTED_QUERY ")");
    return read_line(input);
}

static char *read_query(struct value_input *input)
{
    if (is_quoted_query(input->text))
        return input_refuse(input,
                            QUOTED_QUERY ", or write @.\"a.b\" for a member with such a name)");
    return read_checked(input, input->checks->query, "a query");
}

const struct value_type TYPE_NAME = {HOLDS_TEXT, SYNTAX_PLAIN, .read = read_line};
const struct value_type TYPE_TEXT = {HOLDS_TEXT, SYNTAX_FREE_TEXT, .read = read_line};
const struct value_type TYPE_TEXTS = {HOLDS_LIST, SYNTAX_FREE_TEXT, .read = read_line};
const struct value_type TYPE_FILES = {HOLDS_LIST, SYNTAX_PLAIN, .read = read_file_name};
const struct value_type TYPE_RATE = {HOLDS_TEXT, SYNTAX_WORD, .read = read_rate};
const struct value_type TYPE_NAMES = {HOLDS_LIST, SYNTAX_NAMES, .read = read_line};
const struct value_type TYPE_FILE = {HOLDS_TEXT, SYNTAX_PLAIN, .read = read_file_name};
const struct value_type TYPE_TEMPLATE = {HOLDS_TEXT, SYNTAX_PLAIN, .read = read_template};
const struct value_type TYPE_COMMAND = {HOLDS_LIST, SYNTAX_COMMAND, .read = read_any};
const struct value_type TYPE_VARIABLE = {HOLDS_LIST, SYNTAX_ASSIGNMENT, .read = read_variable};
const struct value_type TYPE_PATTERN = {HOLDS_LIST, SYNTAX_VERBATIM, .read = read_pattern};
const struct value_type TYPE_MODEL = {HOLDS_TEXT, SYNTAX_WORD, .read = read_model};
const struct value_type TYPE_JSON_OBJECT = {HOLDS_TEXT, SYNTAX_CODE, .read = read_json_object};
const struct value_type TYPE_QUERY = {HOLDS_TEXT, SYNTAX_CODE, .read = read_query};
/* A query that may name watches, so that it can be checked only once the whole file is read. */
const struct value_type TYPE_CONDITION = {HOLDS_TEXT, SYNTAX_CODE, .read = read_condition};
