/*
 * Which lines lie beneath a label or a list item. Indentation alone cannot say: servers write lists
 * flush with their label, and a template indents its own lines but not those that it fills in.
 */
#pragma once

#include "normalize/text/block.h"

enum scope_kind { SCOPE_SECTION, SCOPE_LABEL, SCOPE_ITEM };

/* What a label holds, as the first block beneath it shows. */
enum holding {
    HOLDING_NOTHING_YET,
    HOLDING_INDENTED,
    HOLDING_LIST,    /* items that are not indented, and what is indented under them */
    HOLDING_PAIRS,   /* flush lines, up to a blank line or a label */
    HOLDING_PROSE,   /* the same, or up to a pair */
    HOLDING_NO_MORE, /* one table, fence or JSON value */
};

struct scope {
    enum scope_kind kind;
    size_t number; /* a heading's level or an item's number */
    size_t indent;
    size_t floor; /* nothing to the left of this column is beneath it */
    enum marker marker;
    bool opens_paragraph;
    enum holding holding;

    /* The list that it holds directly, while there is one. */
    enum marker list_marker;
    size_t list_indent;
};

struct scope scope_of_item(const struct block *block);

/* Call it before scope_note() tells `parent` of the label. */
struct scope scope_of_label(const struct block *block, const struct scope *parent);

/* Whether the block lies beneath this scope, given that it lies beneath those around it. */
bool scope_holds(const struct scope *scope, const struct block *block);

/* Tells the innermost scope that holds a block of it. */
void scope_note(struct scope *scope, const struct block *block);
