/* One text of a response, parsed once: its JSON, if it is JSON, and its envelope members. */
#pragma once

#include "base/buf.h"
#include "normalize/answer.h"

/* The members by which an object reports success or failure. Each is absent if the object lacks it.
 */
struct marks {
    struct span success, status, data, error, meta, metadata;
    bool others;                   /* it has further members, or one of those above twice */
    struct span ok, state, errors; /* these count among the others */
};

struct document {
    struct span text; /* less a byte-order mark, and unquoted if it was a JSON string */
    struct span json; /* all of `compact`; absent if the text is no JSON */
    struct marks marks;
    bool quoted, too_deep;
    struct buf unquoted, compact;
};

/* `text` is borrowed for as long as the document lives. */
void document_read(struct document *document, struct span text);
void document_free(struct document *document);

/* Whether it is an envelope already, of a success or a failure. */
bool document_is_envelope(const struct document *document);

/* Writes it as JSON: as it is if it is JSON already, or else through text_read(). */
enum answer_format document_write(const struct document *document, struct buf *out);

/* Whether a JSON string is in a list of base/words.h, if its letter case, `_` and `-` are ignored.
 */
bool string_is_among(struct span string, const char *list);

/* The HTTP status from 400 to 599 that a member such as `status` or `errorCode` gives, or else 0.
 */
int error_status_of(struct span name, struct span value);
