#include "normalize/text/scope.h"

#define NESTING_INDENT 2 /* one space is a slip, or aligns 9. with 10. */

struct scope scope_of_item(const struct block *block)
{
    return (struct scope){.kind = SCOPE_ITEM,
                          .number = block->number,
                          .indent = block->indent,
                          .marker = block->marker};
}

struct scope scope_of_label(const struct block *block, const struct scope *parent)
{
    struct scope scope = {.kind = SCOPE_LABEL,
                          .indent = block->indent,
                          .marker = block->marker,
                          .opens_paragraph = block->opens_paragraph};
    if (block->marker == MARKER_NUMBER) { /* the marker is the item's; the label opens that */
        scope.indent += block->marker_width;
        scope.marker = MARKER_NONE;
        scope.opens_paragraph = true;
    } else if (parent->list_marker != MARKER_NONE && parent->list_indent < block->indent &&
               !block->after_blank) {
        scope.floor = parent->list_indent + 1; /* it hangs from a bullet, and ends at the next */
    }
    return scope;
}

static bool is_bullet(enum marker marker)
{
    return marker == MARKER_DOT || marker == MARKER_BULLET;
}

static bool item_holds(const struct scope *item, const struct block *block)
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

/* What a label would hold if this were its first block: HOLDING_NOTHING_YET if not this. */
static enum holding holding_from(const struct scope *label, const struct block *block)
{
    if (block->indent > label->indent)
        return HOLDING_INDENTED;
    if (block->marker != MARKER_NONE) {
        bool sibling = is_bullet(label->marker) && is_bullet(block->marker);
        return sibling ? HOLDING_NOTHING_YET : HOLDING_LIST;
    }
    if (block->kind == BLOCK_TABLE || block->kind == BLOCK_CODE || block->kind == BLOCK_JSON)
        return HOLDING_NO_MORE;
    if (label->marker != MARKER_NONE || block->kind == BLOCK_LABEL)
        return HOLDING_NOTHING_YET;
    if (block->kind == BLOCK_TEXT)
        return HOLDING_PROSE;
    /* In the midst of pairs, `Key:` is one more pair, whose value is empty. */
    return label->opens_paragraph && !block->after_blank ? HOLDING_PAIRS : HOLDING_NOTHING_YET;
}

static bool list_holds(const struct scope *label, const struct block *block)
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

static bool label_holds(const struct scope *label, const struct block *block)
{
    bool plain = block->marker == MARKER_NONE && block->indent <= label->indent;
    switch (label->holding) {
    case HOLDING_NOTHING_YET:
        return holding_from(label, block) != HOLDING_NOTHING_YET;
    case HOLDING_INDENTED:
        return block->indent > label->indent;
    case HOLDING_LIST:
        return list_holds(label, block);
    case HOLDING_PAIRS:
        return !block->after_blank && !(plain && block->kind == BLOCK_LABEL);
    case HOLDING_PROSE:
        return !block->after_blank && !(plain && block->kind != BLOCK_TEXT);
    case HOLDING_NO_MORE:
        break;
    }
    return false;
}

bool scope_holds(const struct scope *scope, const struct block *block)
{
    if (scope->kind == SCOPE_SECTION)
        return block->kind != BLOCK_HEADING || block->number > scope->number;
    if (block->kind == BLOCK_HEADING || block->kind == BLOCK_RULE || block->indent < scope->floor)
        return false;
    return scope->kind == SCOPE_ITEM ? item_holds(scope, block) : label_holds(scope, block);
}

void scope_note(struct scope *scope, const struct block *block)
{
    if (scope->kind == SCOPE_LABEL && scope->holding == HOLDING_NOTHING_YET)
        scope->holding = holding_from(scope, block);
    if (block->marker == MARKER_NONE) {
        if (block->indent <= scope->list_indent || block->after_blank)
            scope->list_marker = MARKER_NONE;
    } else if (scope->list_marker == MARKER_NONE || block->indent <= scope->list_indent) {
        scope->list_marker = block->marker;
        scope->list_indent = block->indent;
    }
}
