/* From a frame that another proxy wrote to a response of our own. Pure. */
#pragma once

#include "cache/frame.h"
#include "proxy/core/entry/cached_response.h"

/* `frame` has passed frame_import(). False unless its parts are a tool's answer that this version
 * can read. The response gets its own copy, and has to be freed in either case. */
bool shared_frame_read(struct cached_response *response, const struct frame *frame);
