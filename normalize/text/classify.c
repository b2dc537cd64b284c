#include "normalize/text/classify.h"

#include "base/words.h"
#include "normalize/text/block.h"
#include "normalize/text/block_reader.h"
#include "normalize/text/member_name.h"

#define SENTENCE_WORDS_MIN 6 /* fewer are a caption, such as "Ranked by amount." */
#define PHRASE_WORDS_MIN 3
#define WORDS_PER_VALUE 4 /* with less prose than this, a text without headings is a report */

/* Formats that look like a record but are not: YAML, INI, diffs, listings and search hits */

/* A run of pairs, whose keys may be the names of things and not captions. */
struct listing {
    size_t names, captions;
    size_t figures;    /* names with a number for their value, as most captions have too */
    bool has_capitals; /* so that snake_case would respell some name */
};

/* {0} is the state before the first block. */
struct syntax {
    bool certain;                   /* one line was enough to tell */
    size_t keys, config_keys;       /* pairs and labels; those in lower case, without markup */
    size_t pascal_keys;             /* those like MemTotal, without markup */
    size_t separators;              /* `# comments` and `---` after the first line */
    size_t comments, markdown;      /* `# lines`; all other headings, tables, fences and bold */
    size_t lines, unlike_sentences; /* plain text; that which does not open as a sentence does */
    size_t minus, plus, other_bullets;
    struct listing listing;
};

#define CAPITALS_MIN 4 /* a shorter word in capitals is an abbreviation: ID, URL */

static bool opens_code_block(const struct block *block)
{
    return block->kind == BLOCK_TEXT && block->marker == MARKER_NONE &&
           (span_ends(block->line, " {") || span_starts(block->line, "\"\"\""));
}

/* The header of a diff, or a directive of reStructuredText. */
static bool is_directive(struct span line)
{
    return span_starts(line, "@@ -") || span_starts(line, "diff -") || span_starts(line, "+++ ") ||
           span_starts(line, ".. ");
}

static bool is_ini_section(const struct block *block)
{
    return block->kind == BLOCK_TEXT && block->marker == MARKER_NONE &&
           span_starts(block->line, "[") && !span_contains(block->line, "](");
}

/* `12:    return x` from grep -n, whose value has indentation of its own. */
static bool is_numbered_line(const struct block *pair)
{
    return pair->marker == MARKER_NONE && prefix_length(pair->key, DIGITS) == pair->key.n &&
           pair->value.p - pair->key.p > (ptrdiff_t)(pair->key.n + strlen(": "));
}

/* YAML's `|` and `>`, which open a block of text, and its anchors and tags. */
static bool opens_yaml_node(struct span value)
{
    return (is_one_of(value.p[0], "|>") && prefix_length(value, "|>+-") == value.n) ||
           (value.n > 1 && value.p[0] == '&' && is_letter(value.p[1])) || span_starts(value, "!!");
}

/* `PORT = 80` names a variable, where `ID: 80` is a caption. */
static bool assigns_constant(const struct block *pair)
{
    struct span after_key = span_between(pair->key.p + pair->key.n, pair->value.p);
    return span_contains(after_key, "=") && pair->key.n > 1 &&
           prefix_length(pair->key, UPPER DIGITS) == pair->key.n;
}

/* Whether the key alone shows a listing of files: no caption is spelled as README or Makefile. */
static bool names_file(const struct block *pair)
{
    struct span key = pair->key;
    if (pair->kind != BLOCK_PAIR || pair->marker != MARKER_NONE || !is_upper(key.p[0]) ||
        span_contains(key, " "))
        return false;
    return (key.n >= CAPITALS_MIN && prefix_length(key, UPPER) == key.n &&
            !is_digit(pair->value.p[0])) ||
           (span_ends(key, "file") && !span_is(key, "Profile"));
}

/* `Ann: admin` has the same shape as `Role: admin`, so a key counts as a name unless something
 * shows that it is a caption. A caption that is missed only keeps its text whole. */
static bool is_caption(struct span key, struct span value)
{
    static const char captions[] =
        " account age amount author average balance body branch category city class code color "
        "colour"
        " comment count country cpu currency date depth description disk duration email end error "
        "fee"
        " file format free from hash height high host id info key kind label language length level"
        " location low max mean median memory message method min mode model name network node note"
        " number open owner path phone port price priority project rank rate reason region reply "
        "result role score"
        " size source start state status subject sum summary symbol tag target temperature text "
        "time title"
        " to token total type unit url user value version weight width zone ";
    bool has_figure = !is_letter(value.p[0]) && is_ascii(value.p[0]);
    struct span rest = key, first = span_cut(&rest, ' ');
    if (first.n < 2 || first.n >= ID_LENGTH_MIN || prefix_length(key, LOWER UPPER " ") < key.n ||
        word_is_among(value, " true false yes no none null ") || any_word_is_among(key, captions))
        return true;
    if (has_figure) /* `Block Reward`, `Peers`, `Indexed` and `Pending` say what is counted */
        return rest.n > 0 || span_ends(key, "s") || span_ends(key, "ed") || span_ends(key, "ing");
    return rest.n > 0 && is_lower(rest.p[0]);
}

/* Two names with words for their values make a listing, or three with numbers, unless captions are
 * common among them. */
static bool is_listing(const struct listing *l)
{
    return l->has_capitals && l->names >= (l->figures > 0 ? 3 : 2) && l->names > 2 * l->captions;
}

/* True if the block ends a listing. */
static bool listing_add(struct listing *listing, const struct block *block)
{
    bool ends = block->kind != BLOCK_PAIR || block->after_blank;
    bool was_listing = ends && is_listing(listing);
    if (ends)
        *listing = (struct listing){0};
    if (block->kind != BLOCK_PAIR)
        return was_listing;
    struct span key = key_without_markup(block->key);
    if (is_caption(key, block->value)) {
        listing->captions++;
    } else {
        listing->names++;
        listing->figures += !is_letter(block->value.p[0]) && prefix_length(key, UPPER) < key.n;
        listing->has_capitals |= is_upper(key.p[0]);
    }
    return was_listing;
}

static void add_key(struct syntax *syntax, const struct block *block, const struct block *before)
{
    bool config_style = key_is_config_style(block->key), plain = block->marker == MARKER_NONE;
    syntax->keys++;
    syntax->config_keys += config_style && plain;
    syntax->pascal_keys += plain && block->indent == 0 && key_is_pascal_case(block->key);
    if (key_has_identifier(block->key) || is_ini_section(before) || names_file(block))
        syntax->certain = true;
    else if (block->kind == BLOCK_LABEL) /* a YAML mapping, a Makefile target, `class A:` */
        syntax->certain |= config_style || (plain && is_lower(block->key.p[0]));
    else
        syntax->certain |= is_numbered_line(block) || opens_yaml_node(block->value) ||
                           assigns_constant(block) ||
                           (config_style && span_contains(block->value, "# "));
}

static bool opens_like_sentence(struct span line)
{
    return !is_ascii(line.p[0]) || line.p[0] == '>' ||
           (is_upper(line.p[0]) && line.n > 1 && (is_lower(line.p[1]) || line.p[1] == ' '));
}

static void syntax_add(struct syntax *syntax, const struct block *block, const struct block *before)
{
    enum block_kind kind = block->kind;
    bool comment = kind == BLOCK_HEADING && span_starts(block->line, "# ");
    bool after_marker = before->first && span_is(before->line, "---") && !block->after_blank;
    syntax->certain |= listing_add(&syntax->listing, block) || is_directive(block->line) ||
                       opens_code_block(block) || (after_marker && kind != BLOCK_HEADING);
    if (kind == BLOCK_PAIR || kind == BLOCK_LABEL)
        add_key(syntax, block, before);
    syntax->separators += !block->first && (comment || kind == BLOCK_RULE);
    syntax->comments += comment;
    syntax->markdown += (kind == BLOCK_HEADING && !comment) || kind == BLOCK_TABLE ||
                        kind == BLOCK_CODE || block->bold;
    if (kind == BLOCK_TEXT && block->marker == MARKER_NONE) {
        syntax->lines++;
        syntax->unlike_sentences += !opens_like_sentence(block->line);
    }
    syntax->minus += block->bullet == '-';
    syntax->plus += block->bullet == '+';
    syntax->other_bullets += block->bullet == '*' || block->marker == MARKER_DOT;
}

/* Whether the blocks so far are in such a format, so that reading them as a record would harm them.
 */
static bool syntax_is_foreign(const struct syntax *s)
{
    bool diff = s->plus > 0 && s->other_bullets == 0 &&
                (s->minus > 0 || (s->lines > 0 && s->comments + s->markdown == 0));
    bool config = s->keys > 0 && s->config_keys == s->keys && s->separators > 0;
    bool script = s->comments > 0 && s->unlike_sentences >= 2 && 2 * s->unlike_sentences > s->lines;
    return is_listing(&s->listing) || diff || s->pascal_keys >= 2 ||
           (s->markdown == 0 && (config || script));
}

/* Records */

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
    while (key.n > 0) {
        struct span word = span_cut(&key, ' ');
        if (prefix_length(word, UPPER) == word.n &&
            word_is_among(word, " trace debug info warn warning error "))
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
    return (ends_in_one_of(line, ".!?") && !span_ends(line, "...")) || span_ends(line, "。");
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
    if (block->kind == BLOCK_PAIR && span_starts_nocase(key_without_markup(block->key), "step "))
        return count_words(block->value) >= 2;
    if (block->marker == MARKER_NUMBER && block->kind == BLOCK_PAIR)
        return ends_sentence(block->value) && count_words(block->value) >= 2;
    if (block->marker == MARKER_NUMBER)
        return count_words(block->line) >= (block->kind == BLOCK_LABEL ? 3 : 2);
    return block->marker == MARKER_BULLET &&
           (span_starts(block->line, "[ ] ") || span_starts_nocase(block->line, "[x] "));
}

/* `Note: the lift is out of order today.` is a paragraph that happens to open with a key. */
static bool holds_sentence(const struct block *block)
{
    return block->kind == BLOCK_PAIR &&
           count_words(block->value) >=
               (ends_sentence(block->value) ? PHRASE_WORDS_MIN : SENTENCE_WORDS_MIN);
}

/* Counts of blocks, and of the words of prose in them. */
struct writing {
    size_t headings, steps, values;
    size_t sentences; /* pairs that hold one, which are not among the values */
    size_t numbered;  /* items that are words, however few */
    size_t words, paragraph_words;
    bool has_text, has_paragraph, has_short_paragraph;
};

static void writing_add(struct writing *w, const struct block *block)
{
    size_t words = prose_words(block);
    w->paragraph_words = words + (words == 0 || block->opens_paragraph ? 0 : w->paragraph_words);
    w->has_paragraph |= w->paragraph_words >= SENTENCE_WORDS_MIN;
    w->headings += block->kind == BLOCK_HEADING;
    w->steps += is_step(block);
    if (holds_sentence(block))
        w->sentences++;
    else
        w->values += block->kind == BLOCK_PAIR || block->kind == BLOCK_TABLE || block->json;
    if (block->kind != BLOCK_TEXT)
        return;
    bool is_phrase = is_upper(block->line.p[0]) && count_words(block->line) >= PHRASE_WORDS_MIN;
    w->words += block->marker == MARKER_NONE ? words : 0;
    w->numbered += block->marker == MARKER_NUMBER && count_words(block->line) > 0;
    w->has_text |= words > 0 || is_phrase;
    w->has_short_paragraph |=
        block->after_blank && words >= 2 && (is_phrase || ends_sentence(block->line));
}

bool classify_as_document(struct span text)
{
    struct writing w = {0};
    for (struct block_reader b = block_reader_of(text); block_next(&b);)
        writing_add(&w, &b.block);
    if (w.steps >= 2 || (w.values == 0 && w.numbered >= 2) ||
        (w.sentences >= 2 && w.sentences > w.values))
        return true;
    if (w.headings == 0)
        return w.has_paragraph && w.words > WORDS_PER_VALUE * w.values;
    return w.has_paragraph || w.has_short_paragraph ||
           (w.values == 0 && (w.has_text || w.sentences > 0));
}
