/* The lines are visited twice: to find those that match, and then to print them with context. */
#include "query/grep.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/regex.h"
#include "query/query_value.h"

#define GREP_STEPS_BASE 20000000
#define GREP_STEPS_PER_BYTE 32

/* A longer line is shown as windows, with this many bytes on either side of a match. */
#define LINE_BYTES_MAX 1000
#define WINDOW_MARGIN 100
#define WINDOWS_MAX 10

struct search {
    struct span json, beside;
    const char *at, *end;
    void (*on_line)(struct search *s, struct span line, size_t number);
    struct buf path, text, name_text;
    struct span name;    /* of the member being read; absent for an element */
    size_t index;        /* of the line, among all */
    const char *counted; /* how far the characters of this text have been counted */
    size_t characters;

    struct regex_matcher *matcher;
    struct buf matched; /* a byte for each line */

    size_t context, print_until, printed_until;
    struct query_result *result;
};

static bool failed(const struct search *s)
{
    return s->result->error.kind != QUERY_OK;
}

static void visit_scalar(struct search *s)
{
    const char *start = s->at;
    s->at = js_skip(start, s->end);
    struct span value = span_between(start, s->at);
    struct span rest = js_type(value) == JS_STRING ? js_text(value, &s->text) : value;
    size_t number = 0;
    s->counted = rest.p;
    s->characters = 0;
    do {
        struct span line = span_cut(&rest, '\n');
        line.n -= span_ends(line, "\r");
        s->on_line(s, line, ++number);
        s->index++;
    } while (rest.n > 0 && !failed(s));
}

/* Moves to the next name or value. False, and past it, at a closing bracket. */
static bool more(struct search *s)
{
    while (is_blank(*s->at) || *s->at == ',' || *s->at == ':')
        s->at++;
    bool closes = *s->at == '}' || *s->at == ']';
    s->at += closes;
    return !closes;
}

/* Paths are written as a query would write them. */
static void enter_member(struct search *s)
{
    const char *start = s->at;
    s->at = js_skip(start, s->end);
    struct span quoted = span_between(start, s->at);
    s->name = js_text(quoted, &s->name_text);
    bool plain = s->name.n > 0 && !is_digit(s->name.p[0]);
    for (size_t i = 0; plain && i < s->name.n; i++)
        plain = isalnum((unsigned char)s->name.p[i]) || s->name.p[i] == '_';
    buf_add_string(&s->path, s->path.n > 0 ? "." : "");
    buf_add(&s->path, plain ? s->name : quoted);
    more(s);
}

static void enter_element(struct search *s, size_t index)
{
    s->name = SPAN_NONE;
    buf_add_char(&s->path, '[');
    buf_add_uint(&s->path, index);
    buf_add_char(&s->path, ']');
}

static void visit(struct search *s)
{
    if (*s->at != '{' && *s->at != '[') {
        visit_scalar(s);
        return;
    }
    bool object = *s->at++ == '{';
    size_t path_length = s->path.n;
    for (size_t index = 0; !failed(s) && more(s); index++) {
        if (object)
            enter_member(s);
        else
            enter_element(s, index);
        visit(s);
        s->path.n = path_length;
    }
}

static void visit_lines(struct search *s, void (*on_line)(struct search *, struct span, size_t))
{
    const struct span values[] = {s->json, s->beside};
    s->on_line = on_line;
    s->name = SPAN_NONE;
    s->index = 0;
    for (size_t i = 0; i < COUNT(values) && values[i].n > 0; i++) {
        s->at = values[i].p;
        s->end = values[i].p + values[i].n;
        visit(s);
    }
}

static void match_line(struct search *s, struct span line, size_t number)
{
    enum match match = regex_match(s->matcher, line);
    if (match == MATCH_NO && number == 1 && s->name.n > 0)
        match = regex_match(s->matcher, s->name);
    if (match == MATCH_GAVE_UP)
        query_error_set(&s->result->error, QUERY_LIMIT, 1,
                        "the pattern backtracks too much (begin it with fixed text, and avoid "
                        "nested repeats)");
    buf_add_char(&s->matched, (char)(match == MATCH_YES));
    s->result->matched_lines += match == MATCH_YES;
}

static void print_label(struct search *s, size_t number, char separator)
{
    struct buf *out = &s->result->json;
    if (s->path.n > 0) {
        js_escape(out, buf_span(&s->path));
        buf_add_char(out, separator);
    }
    buf_add_uint(out, number);
    buf_add_char(out, separator);
}

/* The start of the character that holds this byte of the line, or the line's end. */
static size_t character_start(struct span line, size_t at)
{
    while (at > 0 && at < line.n && (line.p[at] & 0xc0) == 0x80)
        at--;
    return MIN(at, line.n);
}

/* Prints what surrounds a match, from no earlier than `least`. Returns where the window ends. */
static size_t print_window(struct search *s, struct span line, struct span match, size_t least)
{
    struct buf *out = &s->result->json;
    size_t at = (size_t)(match.p - line.p);
    size_t start = MAX(least, character_start(line, at - MIN(at, WINDOW_MARGIN)));
    size_t end = character_start(line, at + MIN(match.n, 2 * WINDOW_MARGIN) + WINDOW_MARGIN);
    s->characters += text_length(span_between(s->counted, line.p + start));
    s->counted = line.p + start;
    buf_printf(out, "[offset %zu] %s", s->characters, start > 0 ? "…" : "");
    js_escape(out, span_between(line.p + start, line.p + end));
    buf_add_string(out, end < line.n ? "…" : "");
    return end;
}

/* Each window is a line of the result. A line that is only context has one, at its start. */
static void print_windows(struct search *s, struct span line, size_t number, bool matched)
{
    struct span match = {line.p, 0};
    matched = matched && regex_find(s->matcher, line, 0, &match) == MATCH_YES;
    size_t end = print_window(s, line, match, 0);
    for (size_t count = 1; matched && end < line.n; count++) {
        enum match next = regex_find(s->matcher, line, end, &match);
        if (next == MATCH_NO)
            break;
        js_escape(&s->result->json, SPAN("\n"));
        print_label(s, number, ':');
        if (count == WINDOWS_MAX || next == MATCH_GAVE_UP) {
            buf_add_string(&s->result->json, "[further matches in this line are not shown]");
            break;
        }
        end = print_window(s, line, match, end);
    }
}

static void print_line(struct search *s, struct span line, size_t number)
{
    const char *flags = s->matched.p + s->index;
    if (*flags)
        s->print_until = s->index + s->context + 1;
    if (s->index >= s->print_until &&
        memchr(flags, true, MIN(s->context + 1, s->matched.n - s->index)) == NULL)
        return;

    struct buf *out = &s->result->json;
    if (s->printed_until > 0)
        js_escape(out, s->context > 0 && s->index > s->printed_until ? SPAN("\n--\n") : SPAN("\n"));
    s->printed_until = s->index + 1;
    print_label(s, number, *flags ? ':' : '-');
    if (line.n > LINE_BYTES_MAX)
        print_windows(s, line, number, *flags);
    else
        js_escape(out, line);
    size_t limit = query_output_limit(s->json.n + s->beside.n);
    if (out->n > limit)
        query_error_set(&s->result->error, QUERY_LIMIT, 1, "the result is larger than %zu bytes",
                        limit);
}

static struct regex *compile(struct span pattern, struct query_error *error)
{
    if (pattern.n > GREP_PATTERN_MAX) {
        query_error_set(error, QUERY_LIMIT, 1, "the pattern is longer than %d bytes",
                        GREP_PATTERN_MAX);
        return NULL;
    }
    struct regex_error why;
    struct regex *regex = regex_new(pattern, &why);
    if (regex == NULL)
        query_error_set(error, QUERY_SYNTAX, 1 + text_length((struct span){pattern.p, why.offset}),
                        "%s", why.message);
    return regex;
}

static void search(struct search *s)
{
    struct query_result *result = s->result;
    visit_lines(s, match_line);
    buf_add_char(&result->json, '"');
    if (!failed(s) && result->matched_lines > 0)
        visit_lines(s, print_line);
    else if (!failed(s))
        buf_printf(&result->hint,
                   "No line of %zu matches. Case counts, unless the pattern begins "
                   "with (?i).",
                   s->matched.n);
    buf_add_char(&result->json, '"');
    if (failed(s))
        buf_free(&result->json);
}

bool grep_run(struct span pattern, size_t context, struct span json, struct span beside,
              struct query_result *result)
{
    if (context > GREP_CONTEXT_MAX) {
        query_error_set(&result->error, QUERY_LIMIT, 1, "context is at most %d lines",
                        GREP_CONTEXT_MAX);
        return false;
    }
    struct regex *regex = compile(pattern, &result->error);
    if (regex == NULL)
        return false;
    struct search s = {.json = json, .beside = beside, .context = context, .result = result};
    s.matcher =
        regex_matcher_new(regex, GREP_STEPS_BASE + GREP_STEPS_PER_BYTE * (json.n + beside.n));
    search(&s);
    regex_matcher_free(s.matcher);
    regex_free(regex);
    buf_free(&s.path);
    buf_free(&s.text);
    buf_free(&s.name_text);
    buf_free(&s.matched);
    return !failed(&s);
}
