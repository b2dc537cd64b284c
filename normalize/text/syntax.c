#include "normalize/text/syntax.h"

#include "normalize/text/identifier.h"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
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
    return pair->marker == MARKER_NONE && prefix_length(pair->key, "0123456789") == pair->key.n &&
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
           prefix_length(pair->key, CAPITALS "0123456789") == pair->key.n;
}

static bool is_named_pair(const struct block *block)
{
    return block->kind == BLOCK_PAIR && block->marker == MARKER_NONE && is_upper(block->key.p[0]) &&
           !span_contains(block->key, " ");
}

/*
 * In a listing such as that of file(1), each key is the name of a thing and not a caption. Such a
 * name is spelled as no caption is (README, Makefile), or has the same words for its value as the
 * one before, which two fields of one record seldom have.
 */
static bool lists_names(const struct block *block, const struct block *before)
{
    struct span key = block->key, value = block->value;
    if (!is_named_pair(block))
        return false;
    bool has_words = is_letter(value.p[0]) && !span_is(value, "true") && !span_is(value, "false");
    return (key.n >= CAPITALS_MIN && prefix_length(key, CAPITALS) == key.n &&
            !is_digit(value.p[0])) ||
           (span_ends(key, "file") && !span_is(key, "Profile")) ||
           (has_words && is_named_pair(before) && !block->after_blank &&
            span_equal(value, before->value) && !span_equal(key, before->key));
}

static void add_key(struct syntax *syntax, const struct block *block, const struct block *before)
{
    bool config_style = key_is_config_style(block->key), plain = block->marker == MARKER_NONE;
    syntax->keys++;
    syntax->config_keys += config_style && plain;
    syntax->pascal_keys += plain && block->indent == 0 && key_is_pascal_case(block->key);
    if (key_has_identifier(block->key) || is_ini_section(before) || lists_names(block, before))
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

void syntax_add(struct syntax *syntax, const struct block *block, const struct block *before)
{
    enum block_kind kind = block->kind;
    bool comment = kind == BLOCK_HEADING && span_starts(block->line, "# ");
    bool after_marker = before->first && span_is(before->line, "---") && !block->after_blank;
    syntax->certain |= is_directive(block->line) || opens_code_block(block) ||
                       (after_marker && kind != BLOCK_HEADING);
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

bool syntax_is_foreign(const struct syntax *s)
{
    bool diff = s->plus > 0 && s->other_bullets == 0 &&
                (s->minus > 0 || (s->lines > 0 && s->comments + s->markdown == 0));
    bool config = s->keys > 0 && s->config_keys == s->keys && s->separators > 0;
    bool script = s->comments > 0 && s->unlike_sentences >= 2 && 2 * s->unlike_sentences > s->lines;
    return s->certain || diff || s->pascal_keys >= 2 || (s->markdown == 0 && (config || script));
}
