/* Checks the section [oauth] against the upstream, and fills in what it leaves open. */
#pragma once

#include "config/loader.h"

/* Call it once the flags have been applied. */
void oauth_section_complete(struct loader *loader, bool has_url_flag, bool has_token_file_flag);
