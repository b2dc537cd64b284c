/* The parameters of OAuth's requests and redirects, as application/x-www-form-urlencoded. */
#pragma once

#include "config/config.h"

/* Appends "&name=value", percent-encoded, unless the value is NULL. The first has no "&". */
void form_add(struct buf *form, const char *name, const char *value);

/* The decoded value, which the caller frees, or NULL. A NUL byte in it makes it empty. */
char *form_value(struct span form, const char *name);
bool form_has(struct span form, const char *name);

/* Applies [oauth] parameter: each takes the place of ours of that name, or leaves it out. */
void form_configure(struct buf *form, const struct oauth_config *oauth);

/* For a form that was refused with `error`: the line of [oauth] that may help, as text to follow
 * the error; or "". */
const char *form_advice(struct span form, const char *error);
