/* Blanks the access token in a response, which an upstream may echo, as the bytes arrive. */
#pragma once

#include "base/buf.h"

/* {0} at first. */
struct token_filter {
    struct buf held; /* the end of the input so far, if the token may start that way */
    struct buf out;
};

/* Returns the bytes to pass on, which last until the next call. Without a token nothing is held
 * back, so that is how to end a response. */
struct span token_filter_feed(struct token_filter *filter, struct span token, struct span bytes);

void token_filter_free(struct token_filter *filter);
