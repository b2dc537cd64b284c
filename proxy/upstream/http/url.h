/* URLs, by libcurl's parser. Each result is the caller's to free. */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

/* `reference` resolved against `base`; NULL if that is no URL or has another origin. */
char *url_within_origin(const char *base, struct span reference);

/* `path` (not yet percent-encoded) appended to that of `base`, less a final /openapi.json there.
 * The query stays. */
char *url_beneath(const char *base, const char *path);

/* "scheme://host", with ":port" unless that is the default; NULL if it is no URL. */
char *url_origin(const char *url);

/* The path without a final "/", and so empty for the root; NULL if it is no URL. */
char *url_path(const char *url);

uint16_t url_port(const char *url); /* 0 if it is no URL */
bool url_is_loopback(const char *url);

/* Decoded; NULL if it has none. */
char *url_user(const char *url);
char *url_password(const char *url);
