/*
 * Images as data: URIs, the form that mcpo gives and Open WebUI shows. They are added after the
 * envelope has been fitted to its budget, so they are never cut and, as over MCP, not counted.
 */
#pragma once

#include "base/rope.h"
#include "proxy/core/entry/cached_response.h"

/* Writes the response's envelope with a URI for each image: in meta.images, or as Markdown. */
void images_write_envelope(struct rope *out, const struct cached_response *response);
