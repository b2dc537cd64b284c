/* CORS: what lets a page of an allowed origin call us and read the reply. */
#pragma once

#include "proxy/http/exchange.h"

void cors_allow(struct exchange *x, struct span origin);

bool cors_is_preflight(const struct exchange *x);

/* After cors_allow(). */
void cors_answer_preflight(struct exchange *x);
