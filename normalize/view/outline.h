/*
 * An outline gives the members, types and lengths of a value in one line, so that a model can write
 * a query for a value that it has not seen whole. Private to this folder.
 *
 *     array(1002) of {id:string(64),value:number,tags?:null|array(0-3) of string(2-9)}
 *
 * It describes every element, not a sample.
 */
#pragma once

#include "base/buf.h"

struct outline;

/*
 * Scans a string, array or object of compact JSON, which must outlive the outline. If it lies
 * within `data` and is a string that holds JSON or JSON Lines, the outline describes that too.
 */
struct outline *outline_new(struct span value, struct span data);
void outline_free(struct outline *outline);

/*
 * Appends the outline as plain text, with as many levels as fit in `room` bytes. Returns how many
 * levels it describes, of which the value itself is the first; 0 if it appended nothing.
 */
unsigned outline_write(struct buf *out, const struct outline *outline, size_t room);

/* Whether the value is an object with too many members for its outline to name them. */
bool outline_is_wide(const struct outline *outline);

/* For a string that holds JSON, a query on `data` that shows a small part of it. Else absent. */
struct span outline_query(const struct outline *outline);
