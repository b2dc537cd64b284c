/* suspect_log: an answer is suspect if the server logged its trouble while the call ran. */
#pragma once

#include "proxy/core/pipeline.h"

void suspect_log_add(struct pipeline *pipeline);
