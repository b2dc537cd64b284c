#include "normalize/text/siblings.h"

#include "normalize/text/identifier.h"
#include "normalize/text/member_name.h"

#define TEMPLATE_INDENT_MIN 4

static bool is_plain_text(const struct block *block)
{
    return block->kind == BLOCK_TEXT && block->marker == MARKER_NONE;
}

/*
 * A block that is indented further than its sibling belongs to that sibling. The exceptions are
 * what string templates leave behind: their first line is stripped, and the lists that they fill
 * in are not indented.
 */
static bool indent_is_harmless(const struct siblings *siblings, const struct block *block)
{
    const struct block *last = &siblings->last;
    if (siblings->count == 0 || block->indent == last->indent)
        return true;
    if (block->marker != MARKER_NONE) {
        bool counts_on = block->marker == MARKER_NUMBER && last->marker == MARKER_NUMBER &&
                         block->number == last->number + 1;
        if (block->indent < last->indent || counts_on ||
            (siblings->count == 1 && is_plain_text(last)))
            return true;
    }
    return last->first && last->marker == MARKER_NONE && !is_plain_text(block) &&
           block->indent >= last->indent + TEMPLATE_INDENT_MIN;
}

/* Two lists, two JSON objects, or two captions with what each introduces, would become one. */
static bool stays_apart(struct siblings *siblings, const struct block *block)
{
    if (siblings->count > 0 && is_plain_text(&siblings->last) && !is_plain_text(block) &&
        ++siblings->introductions > 1)
        return false;
    if (block_is_item(block)) {
        bool restarts = block->marker == MARKER_NUMBER && block->number == 1 &&
                        siblings->last.marker == MARKER_NUMBER && siblings->last.number > 1;
        siblings->has_items = true;
        return !siblings->items_ended && !restarts;
    }
    siblings->items_ended |= siblings->has_items && block->marker == MARKER_NONE;
    if (block->kind != BLOCK_JSON || block->value.p[0] != '{')
        return true;
    bool first = !siblings->has_json_object;
    siblings->has_json_object = true;
    return first;
}

bool siblings_add(struct siblings *siblings, const struct block *block)
{
    if (block->kind == BLOCK_HEADING || block->kind == BLOCK_RULE)
        return true;
    bool safe = indent_is_harmless(siblings, block) && stays_apart(siblings, block);
    siblings->last = *block;
    siblings->count++;
    return safe;
}

bool siblings_may_repeat(const struct siblings *siblings, const struct block *block)
{
    if (siblings->last.kind != block->kind)
        return false;
    if (block->kind == BLOCK_LABEL)
        return true;
    bool yaml_item = block->marker == MARKER_BULLET && key_is_config_style(block->key) &&
                     block->key.n < ID_LENGTH_MIN;
    return !block->opens_paragraph && !yaml_item;
}
