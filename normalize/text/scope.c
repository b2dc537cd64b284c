#include "normalize/text/scope.h"

#define NESTING_INDENT 2 /* a single space is a typo, or aligns "9." with "10." */

struct scope scope_of_item(const struct block *block)
{
    return (struct scope){.kind = SCOPE_ITEM,
                          .number = block->number,
                          .indent = block->indent,
                          .marker = block->marker};
}

struct scope scope_of_label(const struct block *block)
{
    struct scope scope = {.kind = SCOPE_LABEL,
                          .indent = block->indent,
                          .marker = block->marker,
                          .opens_paragraph = block->opens_paragraph};
    if (block->marker == MARKER_NUMBER) { /* the number belongs to the enclosing item */
        scope.indent += block->marker_width;
        scope.marker = MARKER_NONE;
        scope.opens_paragraph = true;
    }
    return scope;
}

static bool is_bullet(enum marker marker)
{
    return marker == MARKER_DOT || marker == MARKER_BULLET;
}

static bool item_contains(const struct scope *item, const struct block *block)
{
    bool numbered = item->marker == MARKER_NUMBER;
    if (numbered && block->marker == MARKER_NUMBER && block->number == item->number + 1 &&
        item->list_marker != MARKER_NUMBER)
        return false;
    if (block->indent >= item->indent + NESTING_INDENT)
        return true;
    /* Pairs after bullets, flush with a numbered line, describe it. */
    return numbered && is_bullet(block->marker) && block->kind != BLOCK_TEXT &&
           block->indent == item->indent && !block->after_blank;
}

/* The kind of body that starts with this block, or BODY_UNKNOWN if it cannot start one. */
static enum label_body body_starting_with(const struct scope *label, const struct block *block)
{
    if (block->indent > label->indent)
        return BODY_INDENTED;
    if (block->marker != MARKER_NONE) {
        bool sibling = is_bullet(label->marker) && is_bullet(block->marker);
        return sibling ? BODY_UNKNOWN : BODY_LIST;
    }
    if (block->kind == BLOCK_TABLE || block->kind == BLOCK_CODE || block->kind == BLOCK_JSON)
        return BODY_COMPLETE;
    if (label->marker != MARKER_NONE || block->kind == BLOCK_LABEL)
        return BODY_UNKNOWN;
    if (block->kind == BLOCK_TEXT)
        return BODY_PROSE;
    /* In the midst of pairs, `Key:` is one more pair, whose value is empty. */
    return label->opens_paragraph && !block->after_blank ? BODY_PAIRS : BODY_UNKNOWN;
}

static bool list_contains(const struct scope *label, const struct block *block)
{
    if (block->indent > label->list_indent && block->indent != label->indent)
        return true;
    if (block->marker == MARKER_NONE)
        return block->indent > label->list_indent && label->list_marker == MARKER_NUMBER &&
               !block->after_blank;
    if (is_bullet(label->marker) && is_bullet(block->marker))
        return false;
    return block->marker == label->list_marker || !block->after_blank;
}

static bool label_contains(const struct scope *label, const struct block *block)
{
    bool plain = block->marker == MARKER_NONE && block->indent <= label->indent;
    switch (label->body) {
    case BODY_UNKNOWN:
        return body_starting_with(label, block) != BODY_UNKNOWN;
    case BODY_INDENTED:
        return block->indent > label->indent;
    case BODY_LIST:
        return list_contains(label, block);
    case BODY_PAIRS:
        return !block->after_blank && !(plain && block->kind == BLOCK_LABEL);
    case BODY_PROSE:
        return !block->after_blank && !(plain && block->kind != BLOCK_TEXT);
    case BODY_COMPLETE:
        break;
    }
    return false;
}

bool scope_contains(const struct scope *scope, const struct block *block)
{
    if (scope->kind == SCOPE_SECTION)
        return block->kind != BLOCK_HEADING || block->number > scope->number;
    if (block->kind == BLOCK_HEADING || block->kind == BLOCK_RULE)
        return false;
    return scope->kind == SCOPE_ITEM ? item_contains(scope, block) : label_contains(scope, block);
}

void scope_add(struct scope *scope, const struct block *block)
{
    if (scope->kind == SCOPE_LABEL && scope->body == BODY_UNKNOWN)
        scope->body = body_starting_with(scope, block);
    if (block->marker == MARKER_NONE) {
        if (block->indent <= scope->list_indent || block->after_blank)
            scope->list_marker = MARKER_NONE;
    } else if (scope->list_marker == MARKER_NONE || block->indent <= scope->list_indent) {
        scope->list_marker = block->marker;
        scope->list_indent = block->indent;
    }
}
