/*
 * 2026-07-28 lets schemas and structuredContent be any JSON. Older clients check for objects, and
 * refuse a whole list or result for one value that is none. These write what they accept. No I/O.
 */
#pragma once

#include "base/rope.h"

/* Writes an array of tools, without any outputSchema that describes no object. */
void legacy_write_tools(struct buf *out, struct span tools);
