/* Finds errors that no single value shows: keys that conflict, or that name something missing. */
#pragma once

#include "config/loader.h"

void crosscheck_file(struct loader *loader);
void crosscheck_upstream(struct loader *loader); /* after the flags have been applied */
