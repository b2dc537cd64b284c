#include "normalize/text/classify.h"

#include "normalize/text/block.h"

/* Counts of blocks. */
struct tally {
    size_t all;
    size_t structured; /* pairs, labels and list items */
    size_t listed;     /* Markdown's list items */
    size_t marked;     /* what only Markdown has: headings, tables, fences, bold keys */
    size_t json;
    size_t machine; /* lines of a program or a log */
    bool begun;     /* there was a line that is no comment */
    bool program;   /* that line was an import or the like, or any defined a function */
    bool open;      /* the last line was one, and left a bracket, list or suite open */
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
static bool opens_suite(struct span line)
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

static bool is_machine_line(const struct block *block, const struct block *before)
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
        return ends_in_one_of(line, ";{") || (names_log_level(block->key) &&
                                              run_of(block->value, "0123456789,") < block->value.n);
    return ends_in_one_of(line, ";{}([\\") || opens_like_code(line) || ends_in_call(line) ||
           opens_suite(line);
}

static void count(struct tally *tally, const struct block *block, const struct block *before)
{
    enum block_kind kind = block->kind;
    tally->all += kind != BLOCK_RULE;
    tally->structured += kind == BLOCK_PAIR || kind == BLOCK_LABEL || block->marker != MARKER_NONE;
    tally->listed += block->marker == MARKER_BULLET || block->marker == MARKER_NUMBER;
    tally->marked += kind == BLOCK_HEADING || kind == BLOCK_TABLE || kind == BLOCK_CODE;
    tally->marked += block->bold;
    tally->json += block->json;
    bool machine = (tally->open && block->marker == MARKER_NONE) || is_machine_line(block, before);
    tally->machine += machine;
    tally->program |=
        machine && span_starts(block->line, "def ") && span_contains(block->line, "(");
    if (!tally->begun && !span_starts(block->line, "# ") && !span_is(block->line, "#")) {
        tally->begun = true;
        tally->program |= machine && opens_like_code(block->line);
    }
    tally->open = machine && ends_in_one_of(block->line, "{([,:\\");
}

/*
 * Source code is full of what looks like Markdown: `# comments`, ` * comments`, `x = 1`. So a
 * quarter of machine lines outweighs any marks, or an eighth once they are too many for chance.
 * Nor does a stray dash or two make a list of long prose.
 */
static bool is_record(const struct tally *tally)
{
    size_t share = tally->machine >= 6 ? 8 : 4;
    if (tally->machine >= 2 && (tally->program || share * tally->machine >= tally->all))
        return false;
    if (tally->marked > 0 || tally->json > 0)
        return true;
    if (tally->listed >= 2 && 10 * tally->listed >= tally->all)
        return true;
    return tally->structured > 0 && 2 * tally->structured >= tally->all;
}

struct survey survey_of(struct span text)
{
    struct survey survey = {.format = FORMAT_TEXT};
    if (opens_with_tag(span_trim(text)) || span_starts(text, "#!"))
        return survey;

    struct tally tally = {0};
    struct block before = {0};
    size_t title_level = 0;
    for (struct blocks b = blocks_of(text); blocks_next(&b); before = b.block) {
        const struct block *block = &b.block;
        bool heading = block->kind == BLOCK_HEADING;
        if (span_starts(block->line, "@@ -")) /* a diff, whose - and + are no bullets */
            return survey;
        if (before.line.p == NULL) {
            title_level = heading ? block->number : 0;
            survey.titled = heading || (block->kind == BLOCK_LABEL && block->marker == MARKER_NONE);
        } else if (heading && block->number <= title_level) {
            survey.titled = false;
        }
        count(&tally, block, &before);
    }
    survey.record = is_record(&tally);
    if (survey.record && tally.json > 0)
        survey.format = FORMAT_MIXED;
    else if (survey.record && tally.marked + tally.listed > 0)
        survey.format = FORMAT_MARKDOWN;
    return survey;
}
