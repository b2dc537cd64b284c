/* Recognizes the formats that look like a record but are not: YAML, INI, diffs and search hits. */
#pragma once

#include "normalize/text/block.h"

/* {0} is the state before the first block. */
struct syntax {
    bool certain;                   /* one line was enough to tell */
    size_t keys, config_keys;       /* pairs and labels; those in lower case, without markup */
    size_t pascal_keys;             /* those like MemTotal, without markup */
    size_t separators;              /* `# comments` and `---` after the first line */
    size_t comments, markdown;      /* `# lines`; all other headings, tables, fences and bold */
    size_t lines, unlike_sentences; /* plain text; that which does not open as a sentence does */
    size_t minus, plus, other_bullets;
};

void syntax_add(struct syntax *syntax, const struct block *block, const struct block *before);

/* Whether the blocks so far are in such a format, so that reading them as a record would harm them.
 */
bool syntax_is_foreign(const struct syntax *syntax);
