#include "config/ini.h"

#include <ctype.h>

#define NO_BREAK_SPACE "\xc2\xa0"

enum { NAME_MAX_LENGTH = 32 };

static bool opens_comment(char c)
{
    return c == '#' || c == ';';
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

/* Text copied from a web page is often indented with no-break spaces. */
static struct span trim(struct span s)
{
    for (;;) {
        s = span_trim(s);
        if (span_starts(s, NO_BREAK_SPACE))
            s = span_after(s, strlen(NO_BREAK_SPACE));
        else if (span_ends(s, NO_BREAK_SPACE))
            s.n -= strlen(NO_BREAK_SPACE);
        else
            return s;
    }
}

/* A line ends at LF, CRLF or CR. */
static struct span take_line(struct span *rest)
{
    struct span line = {rest->p, 0};
    while (line.n < rest->n && rest->p[line.n] != '\n' && rest->p[line.n] != '\r')
        line.n++;
    *rest = span_after(*rest, line.n);
    if (rest->n > 0)
        *rest = span_after(*rest, span_starts(*rest, "\r\n") ? 2 : 1);
    return line;
}

/* Error messages quote only text that looks like a name, since other text may be a secret. */
static bool could_be_name(struct span s)
{
    for (size_t i = 0; i < s.n; i++)
        if (!isalnum((unsigned char)s.p[i]) && strchr("_-. ", s.p[i]) == NULL)
            return false;
    return s.n > 0 && s.n <= NAME_MAX_LENGTH;
}

/* Where a # or ; follows a blank outside of `quotes`, or else the text's length. */
static size_t find_comment(struct span text, const char *quotes, bool has_escapes)
{
    char quote = '\0';
    for (size_t i = 0; i < text.n; i++) {
        char c = text.p[i];
        if (c == '\\' && has_escapes && quote != '\'')
            i++;
        else if (quote != '\0')
            quote = (char)(c == quote ? '\0' : quote);
        else if (strchr(quotes, c) != NULL)
            quote = c;
        else if (opens_comment(c) && (i == 0 || is_blank(text.p[i - 1])))
            return i;
    }
    return text.n;
}

static const char *read_section(struct ini *ini, struct span line)
{
    line = trim((struct span){line.p, find_comment(line, "\"'", true)});
    if (!span_ends(line, "]"))
        return span_contains(line, "]")
                   ? "text follows the section's \"]\" (keys need lines of their own)"
                   : "the section lacks its closing \"]\"";
    struct span inside = trim((struct span){line.p + 1, line.n - 2});
    ini->name = (struct span){inside.p, 0};
    while (ini->name.n < inside.n && !is_blank(inside.p[ini->name.n]))
        ini->name.n++;
    ini->value = trim(span_after(inside, ini->name.n));
    return could_be_name(ini->name) ? NULL : "expected a section such as [endpoint NAME]";
}

static const char *read_pair(struct ini *ini, struct span line)
{
    bool has_sign = span_contains(line, "=");
    ini->name = trim(span_cut(&line, '='));
    ini->value = trim(line);
    if (has_sign && ini->name.n == 0)
        return "the key before \"=\" is missing";
    if (!has_sign || !could_be_name(ini->name))
        return "expected \"key = value\", a [section], or a comment that starts with # or ;";
    return NULL;
}

bool ini_next(struct ini *ini)
{
    while (ini->rest.n > 0) {
        /* Files that were joined with cat have a byte-order mark on a later line. */
        struct span line = trim(span_skip_bom(take_line(&ini->rest)));
        ini->line++;
        if (line.n == 0 || opens_comment(line.p[0]))
            continue;
        if (line.p[0] == '[') {
            ini->problem = read_section(ini, line);
            ini->kind = ini->problem == NULL ? INI_SECTION : INI_BAD_SECTION;
        } else {
            ini->problem = read_pair(ini, line);
            ini->kind = ini->problem == NULL ? INI_PAIR : INI_BAD_LINE;
        }
        return true;
    }
    return false;
}

const char *ini_encoding_problem(struct span text)
{
    if (span_starts(text, "\xff\xfe") || span_starts(text, "\xfe\xff") ||
        (text.n >= 2 && (text.p[0] == '\0') != (text.p[1] == '\0')))
        return "the file is saved as UTF-16 (save it as UTF-8)";
    if (text.n > 0 && memchr(text.p, '\0', text.n) != NULL)
        return "the file holds NUL bytes (save it as plain text in UTF-8)";
    return NULL;
}

static bool separates(char c, enum ini_splitting splitting)
{
    return is_blank(c) || (splitting == INI_NAMES && c == ',');
}

/* A backslash escapes only special characters, so that paths and patterns keep theirs. */
static bool is_escape(struct span s, char quote)
{
    if (s.n < 2 || s.p[0] != '\\' || quote == '\'')
        return false;
    char next = s.p[1];
    return next == '"' || next == '\\' || (quote == '\0' && (next == '\'' || is_blank(next)));
}

/* "~" or "~/", at the start of a word or after its first "=", and not in single quotes. */
static bool is_home(struct span word, struct span rest, char quote)
{
    bool starts_path = word.n == 0 || memchr(word.p, '=', word.n) == &word.p[word.n - 1];
    bool ends_word = rest.n == 1 || (quote == '\0' ? is_blank(rest.p[1]) : rest.p[1] == quote);
    return quote != '\'' && starts_path && (ends_word || rest.p[1] == '/');
}

/* False if a quote stays open. */
static bool take_word(struct buf *word, struct span *rest, enum ini_splitting splitting)
{
    char quote = '\0';
    for (; rest->n > 0; *rest = span_after(*rest, 1)) {
        char c = rest->p[0];
        if (is_escape(*rest, quote)) {
            *rest = span_after(*rest, 1);
            buf_add_char(word, rest->p[0]);
        } else if (quote != '\0' && c == quote) {
            quote = '\0';
        } else if (quote == '\0' && is_quote(c)) {
            quote = c;
        } else if (quote == '\0' && separates(c, splitting)) {
            break;
        } else if (c == '~' && splitting == INI_COMMAND && is_home(buf_span(word), *rest, quote)) {
            buf_add_string(word, INI_HOME);
        } else {
            buf_add_char(word, c);
        }
    }
    return quote == '\0';
}

const char *ini_words(struct strings *words, struct span text, enum ini_splitting splitting)
{
    while (text.n > 0) {
        if (separates(text.p[0], splitting)) {
            text = span_after(text, 1);
            continue;
        }
        struct buf word = {0};
        bool closed = take_word(&word, &text, splitting);
        strings_add(words, buf_take(&word));
        if (!closed)
            return "has a quote that is never closed";
    }
    return NULL;
}

bool ini_is_quoted(struct span value)
{
    return value.n >= 2 && is_quote(value.p[0]) && value.p[value.n - 1] == value.p[0];
}

struct span ini_unquote(struct span value)
{
    return ini_is_quoted(value) ? (struct span){value.p + 1, value.n - 2} : value;
}

const char *ini_cut_comment(struct span *value, const struct value_type *type)
{
    enum value_syntax syntax = type->syntax;
    bool is_text = type->storage == HOLDS_TEXT || type->storage == HOLDS_LIST;
    bool is_one_value = syntax != SYNTAX_NAMES && syntax != SYNTAX_COMMAND && syntax != SYNTAX_CODE;
    if (syntax == SYNTAX_VERBATIM || value->n == 0)
        return NULL;
    if (!is_text && type->storage != HOLDS_ADDRESS) { /* no number or choice holds a # */
        *value = trim(span_cut(value, '#'));
        *value = trim(span_cut(value, ';'));
        return NULL;
    }
    bool has_quotes = !is_one_value || is_quote(value->p[0]);
    size_t at = find_comment(*value,
                             syntax == SYNTAX_CODE ? "\"'`"
                             : has_quotes          ? "\"'"
                                                   : "",
                             !is_one_value);
    struct span before = trim((struct span){value->p, at}), comment = span_after(*value, at);
    if (comment.n == 0 || (is_one_value && is_text && ini_is_quoted(*value)))
        return NULL;

    /* Where the value could go on with such a character, as `--color #fff` does, do not guess. */
    bool is_clear = !is_text || syntax == SYNTAX_WORD || syntax == SYNTAX_NAMES ||
                    syntax == SYNTAX_CODE || (is_one_value && ini_is_quoted(before));
    bool stands_apart = comment.n == 1 || is_blank(comment.p[1]) || comment.p[1] == '#';
    if (syntax == SYNTAX_PLAIN || syntax == SYNTAX_COMMAND)
        is_clear |= stands_apart && (syntax == SYNTAX_PLAIN || comment.p[0] == '#');
    if (is_clear)
        *value = before;
    bool is_part =
        syntax == SYNTAX_STRUCTURED || syntax == SYNTAX_ASSIGNMENT || (at == 0 && is_one_value);
    return is_clear || is_part ? NULL
                               : "seems to end in a comment (give the comment a line of its own, "
                                 "or quote the value)";
}
