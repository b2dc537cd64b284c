/* Parses the lines of a file into the fields of a configuration. */
#pragma once

#include "config/loader.h"

void parse_file(struct loader *loader, struct span text);
