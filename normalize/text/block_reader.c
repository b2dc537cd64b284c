#include "normalize/text/block_reader.h"

#include "normalize/answer.h"
#include "normalize/text/block.h"
#include "json/json.h"

#define TAB_WIDTH 4
#define HEADING_LEVELS 6
#define ITEM_DIGITS_MAX 9
#define WRAPPED_MIN 60 /* prose this long may have been broken at the margin */

static struct span take_line(struct span *rest)
{
    return span_trim(span_cut(rest, '\n'));
}

static const char *end_of(struct span s)
{
    return s.p + s.n;
}

/* Moves to the next line that is not blank, and starts a block of text with it. */
static bool start_block(struct block_reader *reader)
{
    bool after_blank = reader->block.line.p == NULL;
    for (; reader->rest.n > 0; after_blank = true) {
        const char *p = reader->rest.p;
        struct span line = take_line(&reader->rest);
        if (line.n == 0)
            continue;
        reader->block = (struct block){.line = line, .after_blank = after_blank};
        for (; p < line.p; p++)
            reader->block.indent += *p == '\t' ? TAB_WIDTH : 1;
        return true;
    }
    return false;
}

/* Whether the line is three or more of one of `marks`, and nothing else but spaces. */
static bool is_rule(struct span line, const char *marks)
{
    if (line.n < 3 || !is_one_of(line.p[0], marks))
        return false;
    size_t count = 0;
    for (size_t i = 0; i < line.n; i++) {
        if (line.p[i] != line.p[0] && line.p[i] != ' ')
            return false;
        count += line.p[i] != ' ';
    }
    return count >= 3;
}

static bool read_heading(struct block *block)
{
    size_t level = prefix_length(block->line, "#");
    struct span words = span_after(block->line, level);
    if (level == 0 || level > HEADING_LEVELS || words.n == 0 || !is_blank(words.p[0]))
        return false;
    struct span open = words;
    while (span_ends(open, "#"))
        open.n--;
    if (ends_in_one_of(open, " \t") && span_trim(open).n > 0)
        words = open;
    block->kind = BLOCK_HEADING;
    block->number = level;
    block->key = span_trim(words);
    return true;
}

/* A short line with a rule right beneath it. A rule after a sentence is only a separator. */
static void read_underlined_heading(struct block_reader *reader)
{
    struct block *block = &reader->block;
    if (!block->after_blank || block->line.n > WRAPPED_MIN || ends_in_one_of(block->line, ".,;"))
        return;
    struct span rest = reader->rest, underline = take_line(&rest);
    if (!is_rule(underline, "=-"))
        return;
    reader->rest = rest;
    block->kind = BLOCK_HEADING;
    block->number = underline.p[0] == '=' ? 1 : 2;
    block->key = block->line;
}

static bool opens_json(struct span text)
{
    return text.n > 0 && is_one_of(text.p[0], "{[");
}

static void look_for_fenced_json(struct block *block)
{
    struct span code = span_trim(block->value);
    if (!span_starts_nocase(block->key, "json") && (block->key.n > 0 || !opens_json(code)))
        return;
    struct js_scan scan = js_parse(code, JS_LENIENT, NULL);
    /* More than the language on the fence, such as a file name, would have nowhere to go. */
    if (scan.error == JS_OK && scan.depth <= DATA_DEPTH_MAX && block->key.n <= strlen("jsonc")) {
        block->kind = BLOCK_JSON;
        block->json = true;
        block->value = scan.value;
    }
}

/* A fence that is never closed holds the rest of the text. */
static bool read_fence(struct block_reader *reader, const struct block *before)
{
    struct block *block = &reader->block;
    const char *mark = block->line.p[0] == '~' ? "~" : "`";
    size_t length = prefix_length(block->line, mark);
    if (length < 3 || span_contains(span_after(block->line, length), mark))
        return false;
    /* Tildes as long as the line above them underline it, in reStructuredText. */
    if (*mark == '~' && length > 3 && length >= before->line.n && !block->opens_paragraph)
        return false;
    block->kind = BLOCK_CODE;
    block->key = span_trim(span_after(block->line, length));
    block->value = (struct span){reader->rest.p, 0};
    while (reader->rest.n > 0) {
        struct span line = take_line(&reader->rest);
        if (line.n >= length && prefix_length(line, mark) == line.n)
            break;
        block->value = span_between(block->value.p, reader->rest.p);
    }
    look_for_fenced_json(block);
    return true;
}

/*
 * Takes the JSON that opens `start` and ends where a line does. No byte is scanned by two tries, or
 * a bracket on every line would take quadratic time.
 */
static bool take_json(struct block_reader *reader, struct span start)
{
    if (!opens_json(start) || start.p < reader->json_from)
        return false;
    struct span text = span_between(start.p, end_of(reader->rest));
    struct js_scan scan = js_scan(text, JS_LENIENT | JS_ANY_DEPTH, NULL);
    struct span rest = span_after(text, scan.stop);
    reader->json_from = rest.p;
    if (scan.error != JS_OK || scan.depth > DATA_DEPTH_MAX || take_line(&rest).n > 0)
        return false;
    reader->rest = rest;
    reader->block.value = scan.value;
    reader->block.json = true;
    return true;
}

static bool is_delimiter_row(struct span line)
{
    return prefix_length(line, "|+-: \t") == line.n && span_contains(line, "-") &&
           (span_contains(line, "|") || span_contains(line, "-+-"));
}

static bool read_table(struct block_reader *reader)
{
    struct block *block = &reader->block;
    struct span rest = reader->rest;
    if (memchr(block->line.p, '|', block->line.n) == NULL || !is_delimiter_row(take_line(&rest)))
        return false;
    const char *rows = rest.p;
    bool bordered = block->line.p[0] == '|';
    for (struct span row = block->line; bordered ? span_starts(row, "|") : span_contains(row, "|");
         row = take_line(&rest))
        reader->rest = rest;
    block->kind = BLOCK_TABLE;
    block->value = span_between(rows, reader->rest.p);
    return true;
}

static void read_marker(struct block *block)
{
    struct span line = block->line;
    size_t digits = prefix_length(line, "0123456789"), length = 1;
    enum marker marker = MARKER_BULLET;
    if (span_starts(line, "•")) {
        marker = MARKER_DOT;
        length = strlen("•");
    } else if (digits > 0 && digits <= ITEM_DIGITS_MAX && digits < line.n &&
               is_one_of(line.p[digits], ".)")) {
        marker = MARKER_NUMBER;
        length = digits + 1;
    } else if (!is_one_of(line.p[0], "-*+")) {
        return;
    }
    if (length == line.n || !is_blank(line.p[length]))
        return;
    block->marker = marker;
    if (marker == MARKER_BULLET)
        block->bullet = line.p[0];
    block->marker_width = digits + 2;
    block->line = span_trim(span_after(line, length));
    for (size_t i = 0; i < digits; i++)
        block->number = 10 * block->number + (size_t)(line.p[i] - '0');
}

/* Pairs: a `Key: value` line, as against a sentence that happens to contain a colon */

#define KEY_WORDS_MAX 5

/*
 * Quotations, tags, comments and the members of broken JSON have no key. Nor has a line that opens
 * with a bracket, such as a link, a check box or a log's prefix, unless it is `[name]: value`.
 */
static bool may_open_key(struct span line)
{
    if (line.p[0] != '[')
        return !is_one_of(line.p[0], "\"'<>|!;{") && !span_starts(line, "//");
    const char *closer = memchr(line.p, ']', line.n);
    return closer != NULL && span_starts(span_between(closer, line.p + line.n), "]:");
}

/* The length of the separator at `at`, with the emphasis that it closes, or 0. */
static size_t separator_at(struct span line, size_t at, bool emphasized)
{
    struct span rest = span_after(line, at);
    size_t length = 0;
    if (rest.p[0] == ':')
        length = 1 + (emphasized ? prefix_length(span_after(rest, 1), "*_") : 0);
    else if (span_starts(rest, " = "))
        length = 2;
    return length > 0 && (length == rest.n || is_blank(rest.p[length])) ? length : 0;
}

/* Whether a colon that closes no key is part of a time or a URL, which a key would take apart. */
static bool is_inner_colon(struct span line, size_t at)
{
    return at > 0 && at + 1 < line.n &&
           (line.p[at + 1] == '/' || (is_digit(line.p[at - 1]) && is_digit(line.p[at + 1])));
}

/* Finds where the key ends. Returns the length of the separator there, or 0 if there is no key. */
static size_t find_separator(struct span line, size_t *at)
{
    size_t words = 1, brackets = 0;
    bool in_code = false, named = false, emphasized = line.p[0] == '_';
    for (*at = 0; *at < line.n && words <= KEY_WORDS_MAX; ++*at) {
        char c = line.p[*at];
        if (is_letter(c) || is_digit(c) || !is_ascii(c)) {
            named = true;
            continue;
        }
        size_t length = brackets == 0 && !in_code ? separator_at(line, *at, emphasized) : 0;
        if (length > 0)
            return named ? length : 0;
        if (c == ':' && is_inner_colon(line, *at))
            return 0;
        words += is_blank(c) && *at + 1 < line.n && !is_one_of(line.p[*at + 1], " \t:=");
        brackets += is_one_of(c, "([{");
        brackets -= brackets > 0 && is_one_of(c, ")]}");
        in_code ^= c == '`';
        emphasized |= c == '*';
    }
    return 0;
}

/* In `**Key: value**` the marks that open the key close the value. */
static void drop_closing_marks(struct block *block)
{
    size_t marks = prefix_length(block->key, "*");
    struct span words = span_after(block->key, marks), *value = &block->value;
    if (marks > 0 && value->n > marks && !span_contains(words, "*") &&
        prefix_length(span_after(*value, value->n - marks), "*") == marks)
        value->n -= marks;
}

/* Makes the block a pair or a label if its `line` is one, and else leaves it alone. */
static void pair_split(struct block *block)
{
    struct span line = block->line;
    size_t at = 0, length = may_open_key(line) ? find_separator(line, &at) : 0;
    if (length == 0)
        return;
    block->key = span_trim((struct span){line.p, at});
    block->value = span_trim(span_after(line, at + length));
    block->kind = block->value.n > 0 ? BLOCK_PAIR : BLOCK_LABEL;
    block->bold = span_contains(block->key, "**");
    if (length == 1)
        drop_closing_marks(block);
}

/* Whether the block carries on a sentence, in which case a colon in it is not a separator. */
static bool continues_sentence(const struct block *before, const struct block *block)
{
    return before->kind == BLOCK_TEXT && before->line.n >= WRAPPED_MIN &&
           !ends_in_one_of(before->line, ".:!?") && !block->after_blank &&
           block->marker == MARKER_NONE && is_lower(block->line.p[0]);
}

/* Adds to a pair's value the lines onto which its sentence was wrapped. */
static void take_wrapped_lines(struct block_reader *reader)
{
    struct block *pair = &reader->block;
    if (pair->line.n < WRAPPED_MIN || !span_contains(pair->value, " "))
        return;
    struct block_reader ahead = *reader;
    for (struct span last = pair->line; start_block(&ahead); last = ahead.block.line) {
        struct block *next = &ahead.block;
        bool hangs = pair->marker != MARKER_NONE && next->indent > pair->indent;
        if (next->after_blank || !is_letter(next->line.p[0]) ||
            (!hangs && (!is_lower(next->line.p[0]) || ends_in_one_of(last, ".!?"))))
            return;
        pair_split(next);
        if (next->kind != BLOCK_TEXT || span_contains(next->line, "|"))
            return;
        pair->value = span_between(pair->value.p, end_of(next->line));
        reader->rest = ahead.rest;
    }
}

static void read_line(struct block_reader *reader, const struct block *before)
{
    struct block *block = &reader->block;
    read_marker(block);
    if (block->marker != MARKER_NONE && read_fence(reader, before))
        return;
    if (!continues_sentence(before, block))
        pair_split(block);
    /* JSON that fits on the key's line stays a string. A lone bracket starts multi-line JSON. */
    if (block->kind == BLOCK_PAIR && block->value.n == 1)
        take_json(reader, block->value);
    else if (block->kind == BLOCK_PAIR)
        take_wrapped_lines(reader);
    if (block->kind == BLOCK_TEXT && block->marker == MARKER_NONE)
        read_underlined_heading(reader);
}

struct block_reader block_reader_of(struct span text)
{
    return (struct block_reader){.rest = text, .json_from = text.p};
}

bool block_next(struct block_reader *reader)
{
    struct block before = reader->block, *block = &reader->block;
    if (!start_block(reader))
        return false;
    block->first = before.line.p == NULL;
    block->opens_paragraph =
        block->after_blank || before.kind == BLOCK_HEADING || before.kind == BLOCK_RULE;
    /* Brackets within an expression, or within JSON that is cut short, do not start a JSON value.
     */
    bool within = before.kind != BLOCK_CODE && !before.json && !block->after_blank &&
                  ends_in_one_of(before.line, "{[(,=");
    if (is_rule(block->line, "-*_="))
        block->kind = BLOCK_RULE;
    else if (!within && take_json(reader, block->line))
        block->kind = BLOCK_JSON;
    else if (!read_heading(block) && !read_fence(reader, &before) && !read_table(reader))
        read_line(reader, &before);
    return true;
}
