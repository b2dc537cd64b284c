/* Detects failures that the upstream reports as successes. docs/envelope.md has the rules. */
#pragma once

#include "normalize/document.h"

/* In order of severity. */
enum detection {
    DETECTED_NOTHING,
    DETECTED_DOUBT, /* it may be a failure or a record of one: serve it, but do not store it */
    DETECTED_FAILURE,
};

enum detection detect_failure(const struct document *document);

/* The same for the structuredContent of a typed tool, whose strings are content. */
enum detection detect_typed_failure(const struct document *document);

/* Whether it is an object with `success: false`, `ok: false`, `status: "error"` or an `error`. */
bool detect_failure_mark(const struct document *document);
