/* The OpenAPI 3.1 document for a list of tools. A pure function, safe on any thread. */
#pragma once

#include "config/config.h"

/* `tools` is a JSON array as clients see it; `prefix` (of all paths) and `title` are plain text. */
void spec_write(struct buf *out, const struct config *config, struct span prefix, struct span title,
                struct span tools);
