/* Checks of Host, Origin and the API key, and CORS for the origins that pass. The checks run before
 * every request, hits included, and allocate nothing. */
#pragma once

#include "config/config.h"
#include "proxy/http/exchange.h"

/* A Host header. Names are checked, since a hostile page can point its own name at this machine. */
bool guard_allows_host(const struct server_config *config, struct span host);

bool guard_allows_origin(const struct server_config *config, struct span origin);

/* The key in an Authorization header; absent if that has another scheme, or is absent itself. */
struct span guard_bearer_key(struct span authorization);

/* False if the request bears a sign that a browser page made it, or that a relay passed it on. */
bool guard_is_direct(const struct http_request *request, bool is_local_socket);

/* Lets a page of an allowed origin read the reply. */
void guard_add_cors_headers(struct exchange *x, struct span origin);

bool guard_is_preflight(const struct exchange *x);

/* After guard_add_cors_headers(). */
void guard_answer_preflight(struct exchange *x);
