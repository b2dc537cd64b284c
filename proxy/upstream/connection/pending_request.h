/* The side of a link that matches what arrives to what was sent; for link.c. */
#pragma once

#include "proxy/upstream/connection/connection.h"

/* Ends the errand `id` and returns it, if it is outstanding. */
struct errand *errand_take(struct link *link, uint64_t id, bool answered);

void errand_fail(struct errand *errand, const struct fault *fault);

/* For an ARRIVED_MESSAGE or an ARRIVED_BODY. */
void errand_receive(struct link *link, const struct arrival *arrival);

/* If this noise was meant as an error response, its request need not wait for another. */
void errand_fail_garbled(struct link *link, const struct arrival *arrival);
