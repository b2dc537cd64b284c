/*
 * Images as data: URIs, the form that mcpo gives and Open WebUI shows. They are added after the
 * envelope has been fitted to its budget, so they are never cut and, as over MCP, not counted.
 */
#pragma once

#include "base/rope.h"
#include "proxy/core/entry/cached_response.h"

/* Writes the response's envelope with a URI for each image: in meta.images, or as Markdown. */
void images_write_envelope(struct rope *out, const struct cached_response *response);

/* Writes `opening`, a URI and `closing`, from two JSON strings within `owner`, which may be NULL.
 * Unless they are a media type and base64, it writes nothing and returns false. */
bool images_write_uri(struct rope *out, struct span type_string, struct span data_string,
                      struct blob *owner, const char *opening, const char *closing);
