/*
 * Checks the blocks that go into one object. An object has no indentation, and has one `_text` and
 * one `_items`, so some runs of blocks would say something else in it than they did in the text.
 */
#pragma once

#include "normalize/text/block.h"

/* {0} is the state of an empty object. */
struct siblings {
    size_t count;
    struct block last;
    size_t introductions; /* runs of text that were followed by something other than text */
    bool has_items, items_ended, has_json_object;
};

/* Notes the block. False if putting it beside the earlier ones would lose their arrangement. */
bool siblings_add(struct siblings *siblings, const struct block *block);

/* Whether a repeat of the last key may become key_2: it must read as one more value of that key. */
bool siblings_may_repeat(const struct siblings *siblings, const struct block *block);
