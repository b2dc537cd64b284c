/* The revisions of the protocol that clients may speak, and what each asks of a request. */
#pragma once

#include "proxy/core/policy/registry.h"
#include "proxy/http/request.h"

/* Stored in session ids, so the numbers never change. */
enum revision { REV_2024_11_05, REV_2025_03_26, REV_2025_06_18, REV_2025_11_25, REV_2026_07_28 };

const char *revision_name(enum revision revision);
bool revision_find(struct span name, enum revision *revision);

/* Writes them all as a JSON array, the newest first. */
void revision_write_all(struct buf *out);

/* The members of a request's `_meta` that concern us, each JSON or absent. */
struct request_meta {
    struct span version, capabilities, info, log_level, progress_token, options;
    bool has_others;
};

/* Why a request is refused. The caller frees the buffers. */
struct refusal {
    int code;
    struct buf message, data;
};

/*
 * Finds the era of a request, and checks a modern one against the rules of 2026-07-28. `method` is
 * plain text, and `http` is NULL where the transport has no headers. Sets no code if all is well.
 */
enum era revision_check(struct refusal *refusal, struct span method, struct span params,
                        const struct request_meta *meta, const struct http_request *http);

/* Checks the Mcp-Param headers of a modern tool call against its arguments. */
void revision_check_params(struct refusal *refusal, const struct endpoint *endpoint,
                           struct span arguments, const struct http_request *http);

/* legacy_shapes.c: writes an array of tools, without any outputSchema that describes no object. */
void legacy_write_tools(struct buf *out, struct span tools);
