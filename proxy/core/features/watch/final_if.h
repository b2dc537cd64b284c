/* final_if: asks an endpoint's condition of each answer that is about to be stored, so that its
 * watches spare the answers that can no longer change. */
#pragma once

#include "base/buf.h"
#include "proxy/core/pipeline.h"

/* `write_values` appends a JSON object of what each watch sees now. */
void final_if_add(struct pipeline *pipeline, void (*write_values)(void *context, struct buf *out),
                  void *context);
