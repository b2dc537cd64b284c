/* Keeps a value that a budget has cut within its JSON Schema, for clients that validate. */
#pragma once

#include "base/buf.h"

/*
 * Writes `cut`, with as much of `whole` put back as `schema` may require. If `whole` is valid, so
 * is the result. Both are compact JSON, and `cut` is what a view shows of `whole`: the first
 * characters, elements or members of each value. The schema may be absent.
 *
 * This is not a validator. It takes every branch of the schema to apply, and puts a value back
 * whole wherever it meets a keyword that a shorter value could break in other ways.
 *
 * Returns whether anything is left out. If so, `note`, a JSON string or absent, becomes the member
 * "_cut" where the schema allows another member, or else ends the first string that is cut short.
 * `out` must start empty.
 */
bool conform_cut(struct buf *out, struct span schema, struct span whole, struct span cut,
                 struct span note);
