/*
 * Which lines belong to a label or a list item. Indentation alone cannot say: servers write lists
 * flush with their label, and a template indents its own lines but not those that it fills in.
 */
#pragma once

#include "normalize/text/block.h"

enum scope_kind { SCOPE_SECTION, SCOPE_LABEL, SCOPE_ITEM };

/* What a label contains, which the first block after it decides. */
enum label_body {
    BODY_UNKNOWN,
    BODY_INDENTED,
    BODY_LIST,     /* items that are not indented, and what is indented under them */
    BODY_PAIRS,    /* flush lines, up to a blank line or a label */
    BODY_PROSE,    /* the same, or up to a pair */
    BODY_COMPLETE, /* one table, fence or JSON value */
};

struct scope {
    enum scope_kind kind;
    size_t number; /* a heading's level or an item's number */
    size_t indent;
    enum marker marker;
    bool opens_paragraph;
    enum label_body body;

    /* The list that it holds directly, while there is one. */
    enum marker list_marker;
    size_t list_indent;
};

struct scope scope_of_item(const struct block *block);

struct scope scope_of_label(const struct block *block);

/* Whether the block is inside this scope, given that it is inside the enclosing ones. */
bool scope_contains(const struct scope *scope, const struct block *block);

/* Updates the innermost scope that contains the block. */
void scope_add(struct scope *scope, const struct block *block);
