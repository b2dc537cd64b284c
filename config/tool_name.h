/* What a tool's name says about its calls. A name is a guess, so what it leaves unsaid is unknown.
 */
#pragma once

#include <stdbool.h>

enum name_meaning {
    NAME_SILENT, /* as `tip_jar`: no word says what the tool does */
    NAME_READS,
    NAME_WRITES,
    NAME_WAITS,
    NAME_OPEN, /* as `query` or `run`: that depends on the arguments */
};

struct tool_name {
    enum name_meaning meaning;
    bool is_volatile; /* it speaks of the time, of chance, or of the next part of a stream */
};

struct tool_name tool_name_read(const char *name);

/* `list` is in lower case, and each of its words stands between spaces. */
bool tool_name_has_word(const char *name, const char *list);
