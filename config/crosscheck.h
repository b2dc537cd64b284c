/* Finds errors that no single value shows: keys that conflict, or that name something missing. */
#pragma once

#include "config/loader.h"

void crosscheck_file(struct loader *loader);
void crosscheck_upstream(struct loader *loader); /* after the flags have been applied */

/* Returns the secret that a file holds alone, which the caller frees, or reports why it cannot. */
char *crosscheck_read_secret(struct loader *loader, unsigned line, const char *key_name,
                             const char *path);
