#include "config/expand.h"

#include <ctype.h>

#include "config/environment.h"
#include "config/ini.h"

static bool accept(struct expansion *e, const char *problem)
{
    buf_add(&e->why, span_of(problem));
    return problem == NULL;
}

/* Expands the ${NAME} at the start of `rest`. */
static bool expand_variable(struct expansion *e, struct buf *out, struct span *rest)
{
    bool closed = span_contains(*rest, "}");
    struct span name = span_after(span_cut(rest, '}'), strlen("${"));
    if (!closed || !is_made_of(name, "_"))
        return accept(e, "has a \"${\" that opens no ${NAME} (write $${ for the text itself)");
    const char *value = environment_get(e->environment, name);
    if (value == NULL) {
        buf_printf(&e->why, "needs the environment variable %.*s, which is not set",
                   SPAN_ARG(name));
        e->unset_variable = span_dup(name);
        return false;
    }
    buf_add_string(out, value);
    strings_add(&e->variables, span_dup(name));
    return true;
}

/* Returns `text` with each ${NAME} replaced, and $${ as ${, or NULL. The caller frees it. */
static char *expand(struct expansion *e, struct span text)
{
    struct buf out = {0};
    while (text.n > 0) {
        if (span_starts(text, "$${")) {
            buf_add_string(&out, "${");
            text = span_after(text, strlen("$${"));
        } else if (!span_starts(text, "${")) {
            buf_add_char(&out, text.p[0]);
            text = span_after(text, 1);
        } else if (!expand_variable(e, &out, &text)) {
            buf_free(&out);
            return NULL;
        }
    }
    return buf_take(&out);
}

static bool add_item(struct expansion *e, struct span text)
{
    char *item = expand(e, text);
    if (item != NULL)
        strings_add(&e->items, item);
    return item != NULL;
}

static bool expand_names(struct expansion *e, struct span written)
{
    char *text = expand(e, written);
    bool good = text != NULL && accept(e, ini_words(&e->items, span_of(text), INI_NAMES));
    free(text);
    return good;
}

/* As in a shell's assignment, "~" is the home directory after the "=" and after each ":". */
static bool expand_assignment(struct expansion *e, struct span written)
{
    const char *equals = memchr(written.p, '=', written.n);
    struct buf text = {0};
    for (const char *c = written.p, *end = c + written.n; c < end; c++) {
        bool starts_path = equals != NULL && c > equals && (c == equals + 1 || c[-1] == ':');
        if (*c == '~' && starts_path && (c + 1 == end || c[1] == '/' || c[1] == ':'))
            buf_add_string(&text, INI_HOME);
        else
            buf_add_char(&text, *c);
    }
    bool good = add_item(e, buf_span(&text));
    buf_free(&text);
    return good;
}

/* Splits before it expands, so that a variable's blanks and quotes stay within one argument. */
static bool expand_command(struct expansion *e, struct span written)
{
    if (span_starts(written, "[") && span_ends(written, "]"))
        return accept(e, "is a JSON array (write the words with blanks between, as in a shell)");
    struct strings words = {0}, inner = {0};
    bool good = accept(e, ini_words(&words, written, INI_COMMAND));
    const struct strings *command = &words;
    if (good && words.count == 1 && ini_is_quoted(written) &&
        ini_words(&inner, span_of(words.items[0]), INI_COMMAND) == NULL) {
        command = &inner;
        e->unsplit_command = expand(e, span_of(words.items[0]));
        good = e->unsplit_command != NULL;
    }
    for (size_t i = 0; good && i < command->count; i++)
        good = add_item(e, span_of(command->items[i]));
    strings_free(&words);
    strings_free(&inner);
    return good;
}

bool expand_value(struct expansion *e, enum value_syntax syntax, struct span written)
{
    switch (syntax) {
    case SYNTAX_PLAIN:
    case SYNTAX_WORD:
    case SYNTAX_FREE_TEXT:
    case SYNTAX_STRUCTURED:
        return add_item(e, ini_unquote(written));
    case SYNTAX_NAMES:
        return expand_names(e, written);
    case SYNTAX_COMMAND:
        return expand_command(e, written);
    case SYNTAX_ASSIGNMENT:
        return expand_assignment(e, ini_unquote(written));
    case SYNTAX_CODE:
    case SYNTAX_VERBATIM:
        break;
    }
    return add_item(e, written);
}

void expansion_free(struct expansion *e)
{
    strings_free(&e->items);
    strings_free(&e->variables);
    free(e->unset_variable);
    free(e->unsplit_command);
    buf_free(&e->why);
}

/* Only the names of real variables count, since the text may be part of a password. */
struct span find_unbraced_variable(struct span written, char *const *environment)
{
    for (span_cut(&written, '$'); written.n > 0; span_cut(&written, '$')) {
        struct span name = {written.p, 0};
        while (name.n < written.n &&
               (isalnum((unsigned char)name.p[name.n]) || name.p[name.n] == '_'))
            name.n++;
        if (span_is(name, "HOME") || (name.n > 1 && environment_get(environment, name) != NULL))
            return name;
    }
    return SPAN_NONE;
}
