/* Helpers shared by the MCP and REST frontends on HTTP. */
#pragma once

#include "proxy/core/core.h"
#include "proxy/http/exchange.h"

#define TYPE_JSON "application/json"
#define TYPE_HTML "text/html; charset=utf-8"

/* Writes the caller's identity: those of its headers that are forwarded. */
void frontend_write_identity(struct buf *out, const struct core *core, const struct exchange *x);

/* What the request's Cache-Control asks for. */
enum cache_use frontend_cache_use(const struct exchange *x);

/* Adds Cache-Status, and Age and WWW-Authenticate where they apply. */
void frontend_add_headers(struct exchange *x, const struct served *served);

/* Writes JSON so that it can stand in a <script> element. */
void frontend_add_inert_json(struct buf *out, struct span json);
