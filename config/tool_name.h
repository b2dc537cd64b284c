/* What a tool's name says about whether it changes anything, for tools without annotations. */
#pragma once

enum name_meaning {
    NAME_READS,
    NAME_WRITES,
    NAME_OPEN, /* as `query` or `run`: that depends on the arguments */
};

enum name_meaning tool_name_meaning(const char *name);
