/* What a tool's name says about whether it changes anything, for tools without annotations. */
#pragma once

#include <stdbool.h>

enum name_meaning {
    NAME_READS,
    NAME_WRITES,
    NAME_OPEN, /* as `query` or `run`: that depends on the arguments */
};

enum name_meaning tool_name_meaning(const char *name);

/* NAME_READS only means that no word suggests a change. This is the stronger sign. */
bool tool_name_opens_with_read(const char *name);

/* `list` is in lower case, and each of its words stands between spaces. */
bool tool_name_has_word(const char *name, const char *list);
