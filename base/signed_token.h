/* A signed token: bytes that anyone can read and only we can have written, in base64url. */
#pragma once

#include "base/buf.h"
#include "base/key.h"

void signed_token_write(struct buf *out, const struct key *key, struct span bytes);

/* The bytes, in `scratch`; or absent if the text was not signed with this key. */
struct span signed_token_read(const struct key *key, struct span text, struct buf *scratch);
