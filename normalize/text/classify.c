#include "normalize/text/classify.h"

#include "normalize/text/block_reader.h"
#include "normalize/text/syntax.h"

#define SENTENCE_WORDS_MIN 6 /* fewer are a caption, such as "Ranked by amount." */

/* Counts of blocks. */
struct counts {
    size_t all;
    size_t structured; /* pairs, labels and list items */
    size_t listed;     /* Markdown's list items */
    size_t marked;     /* what only Markdown has: headings, tables, fences, bold keys */
    size_t json;
    size_t code;  /* lines of source code or of a log */
    bool begun;   /* a line other than a comment has been seen */
    bool program; /* the first such line was code, or some line defined a function */
    bool open;    /* the last line was code that continues on the next */
};

static bool opens_with_tag(struct span text)
{
    return text.n > 1 && text.p[0] == '<' && (is_letter(text.p[1]) || is_one_of(text.p[1], "!?"));
}

static bool opens_like_code(struct span line)
{
    static const char *const openings[] = {
        "import ", "def ",  "class ",   "return ", "const ",   "let ",  "var ",    "function ",
        "export ", "elif ", "else:",    "try:",    "except ",  "if (",  "if [",    "for (",
        "echo ",   "set -", "package ", "func ",   "#include", "#if",   "#define", "#endif",
        "//",      "/*",    "*/",       "\"\"\"",  "self.",    "raise "};
    for (size_t i = 0; i < COUNT(openings); i++)
        if (line.p[0] == openings[i][0] && span_starts(line, openings[i]))
            return true;
    bool comment = line.p[0] == '#' && (line.n == 1 || span_contains(line, "="));
    return comment || (span_starts(line, "from ") && span_contains(line, " import "));
}

/* As in `print(x)` or `if ready(x):`, where prose would put a space before the bracket. */
static bool ends_in_call(struct span line)
{
    const char *bracket = memchr(line.p, '(', line.n);
    return (span_ends(line, ")") || span_ends(line, "):")) && is_lower(line.p[0]) &&
           bracket != NULL && is_letter(bracket[-1]);
}

/* Python's `for x in y:`, which has the shape of a label. */
static bool opens_python_block(struct span line)
{
    return span_ends(line, ":") && (span_starts(line, "for ") || span_starts(line, "if ") ||
                                    span_starts(line, "while ") || span_starts(line, "with "));
}

static bool names_log_level(struct span key)
{
    static const char *const levels[] = {"TRACE", "DEBUG", "INFO", "WARN", "WARNING", "ERROR"};
    while (key.n > 0) {
        struct span word = span_cut(&key, ' ');
        for (size_t i = 0; i < COUNT(levels); i++)
            if (span_is(word, levels[i]))
                return true;
    }
    return false;
}

static bool is_code_line(const struct block *block, const struct block *before)
{
    /* One `# line` right after another is a comment. */
    if (block->kind == BLOCK_HEADING)
        return block->number == 1 && before->kind == BLOCK_HEADING && before->number == 1 &&
               !block->after_blank;
    if (block->marker != MARKER_NONE || block->json || block->kind == BLOCK_TABLE)
        return false;
    struct span line = block->line;
    /* After a colon comes free text, which may end in anything. `ERROR: 3` is a count. */
    if (block->kind == BLOCK_PAIR && !span_contains(line, " = ") && !span_ends(line, ":"))
        return ends_in_one_of(line, ";{") ||
               (names_log_level(block->key) &&
                prefix_length(block->value, "0123456789,") < block->value.n);
    return ends_in_one_of(line, ";{}([\\") || opens_like_code(line) || ends_in_call(line) ||
           opens_python_block(line);
}

static void count(struct counts *counts, const struct block *block, const struct block *before)
{
    enum block_kind kind = block->kind;
    counts->all += kind != BLOCK_RULE;
    counts->structured += kind == BLOCK_PAIR || kind == BLOCK_LABEL || block->marker != MARKER_NONE;
    counts->listed += block->marker == MARKER_BULLET || block->marker == MARKER_NUMBER;
    counts->marked += kind == BLOCK_HEADING || kind == BLOCK_TABLE || kind == BLOCK_CODE;
    counts->marked += block->bold;
    counts->json += block->json;
    bool code = (counts->open && block->marker == MARKER_NONE) || is_code_line(block, before);
    counts->code += code;
    counts->program |= code && span_starts(block->line, "def ") && span_contains(block->line, "(");
    if (!counts->begun && !span_starts(block->line, "# ") && !span_is(block->line, "#")) {
        counts->begun = true;
        counts->program |= code && opens_like_code(block->line);
    }
    counts->open = code && ends_in_one_of(block->line, "{([,:\\");
}

/*
 * Source code is full of what looks like Markdown: `# comments`, ` * comments`, `x = 1`. So a
 * text is not a record if a quarter of its lines are code, or an eighth once there are six of them.
 * A few stray dashes do not turn long prose into a list either.
 */
static bool is_record(const struct counts *counts)
{
    size_t share = counts->code >= 6 ? 8 : 4;
    if (counts->code >= 2 && (counts->program || share * counts->code >= counts->all))
        return false;
    if (counts->marked > 0 || counts->json > 0)
        return true;
    if (counts->listed >= 2 && 10 * counts->listed >= counts->all)
        return true;
    return counts->structured > 0 && 2 * counts->structured >= counts->all;
}

struct text_class classify_text(struct span text)
{
    struct text_class class = {.format = FORMAT_TEXT};
    if (opens_with_tag(span_trim(text)) || span_starts(text, "#!"))
        return class;

    struct counts counts = {0};
    struct syntax syntax = {0};
    struct block before = {0};
    size_t title_level = 0;
    for (struct block_reader b = block_reader_of(text); block_next(&b); before = b.block) {
        const struct block *block = &b.block;
        bool heading = block->kind == BLOCK_HEADING;
        syntax_add(&syntax, block, &before);
        if (syntax.certain)
            return class;
        if (block->first) {
            title_level = heading ? block->number : 0;
            class.titled = heading || (block->kind == BLOCK_LABEL && block->marker == MARKER_NONE);
        } else if (heading && block->number <= title_level) {
            class.titled = false;
        }
        count(&counts, block, &before);
    }
    class.record = is_record(&counts) && !syntax_is_foreign(&syntax);
    if (class.record && counts.json > 0)
        class.format = FORMAT_MIXED;
    else if (class.record && counts.marked + counts.listed > 0)
        class.format = FORMAT_MARKDOWN;
    return class;
}

/* Documents */

/* Counts the words that are made of letters, so that figures and ids do not pass for prose. Scripts
 * without spaces have about one word in two characters of three bytes. */
static size_t count_words(struct span line)
{
    size_t words = 0;
    while (line.n > 0) {
        struct span word = span_cut(&line, ' ');
        word = span_after(word, prefix_length(word, "*_`([\"'"));
        size_t letters = 0, wide = 0;
        for (; letters < word.n && (is_letter(word.p[letters]) || !is_ascii(word.p[letters]));
             letters++)
            wide += (word.p[letters] & 0xf0) == 0xe0;
        if (letters > 0 && (letters == word.n || !is_digit(word.p[letters])))
            words += wide > 2 ? wide / 2 : 1;
    }
    return words;
}

static bool ends_sentence(struct span line)
{
    while (ends_in_one_of(line, "*_\"')"))
        line.n--;
    return ends_in_one_of(line, ".!?") || span_ends(line, "。");
}

/* The words of a line of prose. A bullet is prose only if it is a whole sentence, and a line in
 * italics is a remark, such as a report makes of an empty section. */
static size_t prose_words(const struct block *block)
{
    if (span_starts(block->line, "*") && span_ends(block->line, "*") && !ends_sentence(block->line))
        return 0;
    if (block->kind == BLOCK_TEXT && block->marker == MARKER_NONE)
        return count_words(block->line);
    bool is_sentence = (block->kind == BLOCK_TEXT && ends_sentence(block->line)) ||
                       (block->kind == BLOCK_LABEL && block->marker == MARKER_NONE && !block->bold);
    return is_sentence ? count_words(block->line) : 0;
}

/* `1. Stop the service`, where a report would have `1. Box ID: de1a` or `1. 9gaZ`. */
static bool is_step(const struct block *block)
{
    if (block->marker == MARKER_NUMBER && block->kind == BLOCK_PAIR)
        return ends_sentence(block->value) && count_words(block->value) >= 2;
    if (block->marker == MARKER_NUMBER)
        return count_words(block->line) >= (block->kind == BLOCK_LABEL ? 3 : 2);
    return block->marker == MARKER_BULLET &&
           (span_starts(block->line, "[ ] ") || span_starts_nocase(block->line, "[x] "));
}

bool classify_as_document(struct span text)
{
    size_t headings = 0, steps = 0, values = 0, paragraph = 0;
    bool has_prose = false, has_paragraph = false;
    for (struct block_reader b = block_reader_of(text); block_next(&b);) {
        const struct block *block = &b.block;
        size_t words = prose_words(block);
        bool is_text = block->kind == BLOCK_TEXT;
        paragraph = words == 0 || block->opens_paragraph ? words : paragraph + words;
        has_prose |= is_text && words > 0;
        has_paragraph |=
            paragraph >= SENTENCE_WORDS_MIN ||
            (is_text && words >= 2 && block->after_blank && ends_sentence(block->line));
        headings += block->kind == BLOCK_HEADING;
        steps += is_step(block);
        values += block->kind == BLOCK_PAIR || block->kind == BLOCK_TABLE || block->json;
    }
    return steps >= 2 || (headings > 0 && (has_paragraph || (has_prose && values == 0)));
}
