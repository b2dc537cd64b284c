/* What a tool's definition says about its results. */
#pragma once

#include "base/span.h"

struct tool_traits {
    bool typed;         /* it has an outputSchema, other than the Python SDK's {"result": …} */
    bool reads_files;   /* by its name, arguments or description, it returns files as they are */
    bool runs_commands; /* by the same signs, it returns what a program printed */
    bool is_app;        /* it belongs to an MCP App, whose widget reads its results */
    bool is_app_only;   /* and no model may call it */
};

/* Whether its text, JSON too, is someone else's bytes, which a later call may have to match. */
static inline bool tool_returns_exact_text(struct tool_traits tool)
{
    return tool.reads_files || tool.runs_commands;
}

/* `tool` is an element of a tools/list result. */
struct tool_traits tool_traits_of(struct span tool);
