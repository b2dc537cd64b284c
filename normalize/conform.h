/*
 * Keeps a structuredContent that the proxy has cut, or added a note to, within its JSON Schema, for
 * clients that validate. A schema may be absent.
 *
 * This is not a validator. It takes every branch of a schema to apply.
 */
#pragma once

#include "base/buf.h"

/*
 * Writes `cut`, with as much of `whole` put back as `schema` may require. If `whole` is valid, so
 * is the result. Both are compact JSON, and `cut` is what a view shows of `whole`: the first
 * characters, elements or members of each value. A value is put back whole wherever there is a
 * keyword that a shorter value could break in other ways.
 */
void conform_cut(struct buf *out, struct span schema, struct span whole, struct span cut);

/* Whether a valid object stays valid with a note, under the schema as it is. */
bool conform_allows_note(struct span schema);

/* Writes the schema with the note as an optional member. False, with nothing written, if it is not
 * that of an object, or one cannot tell how to make room. */
bool conform_write_schema(struct buf *out, struct span schema);

#define NOTE_NAME "_proxy_note"

/* Writes how `object` begins with the note as its first member, and returns how many of its bytes
 * that replaces. `note` is the inside of a JSON string. It joins a note that is there already. */
size_t conform_open_note(struct buf *out, struct span object, struct span note);
