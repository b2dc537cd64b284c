/* Reads the upstream's tool list into the registry: at the start, and whenever it may have changed.
 * A call to a tool that is not known waits for the list. */
#pragma once

#include "base/span.h"
#include "proxy/core/pipeline.h"

struct tool_list *tool_list_add(struct pipeline *pipeline);

/* Reads the list. Unless `clients_know`, they are told if it has changed. */
void tool_list_reload(struct tool_list *list, bool clients_know);

/* The upstream has become usable, so its next list is to be read and logged. */
void tool_list_report_next(struct tool_list *list);

/* Whether the first attempt has ended. */
bool tool_list_has_tried(const struct tool_list *list);
