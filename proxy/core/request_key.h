/* The cache key of a request. It leaves out the id and `_meta`, or no two calls would match. */
#pragma once

#include "proxy/core/call_request.h"
#include "proxy/core/wait.h"

/*
 * Sets the key of the wait's request, and its `sent_arguments`. Large arguments go to the worker
 * pool: the result is then WAIT_NONE, and comes with the wait. With WAIT_FAILED the arguments are
 * refused, and `why` has the reason.
 */
enum wait_result request_key_make(struct wait *wait, struct buf *why);
