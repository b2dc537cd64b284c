/* The access token of one request to the upstream. */
#pragma once

#include <curl/curl.h>

#include "proxy/upstream/oauth/oauth.h"

/* Blanks a token in a response, which an upstream may echo, as the bytes arrive. {0} at first. */
struct token_filter {
    struct buf held; /* the end of the input so far, if the token may start that way */
    struct buf out;
};

/* Returns the bytes to pass on, which last until the next call. Without a token nothing is held
 * back, so that is how to end a response. */
struct span token_filter_feed(struct token_filter *filter, struct span token, struct span bytes);

void token_filter_free(struct token_filter *filter);

/* Lives inside the request, and is {0} at first. */
struct bearer {
    struct blob *token;       /* that was sent, or NULL */
    struct curl_slist header; /* Authorization, which leads on to the request's other headers */
    struct oauth_waiter waiter;
    struct token_filter sent_filter, newer_filter;
    bool is_second_try;
};

/* Puts the current token, if there is one, before `headers`. `oauth` may be NULL. */
void bearer_attach(struct bearer *bearer, struct oauth *oauth, CURL *easy,
                   struct curl_slist *headers);

/* A request that got a 401 has not run. True, once, if there is a newer token to send it with. */
bool bearer_should_retry(struct bearer *bearer, const struct oauth *oauth, int status);

/* Blanks the token in a piece of the response, as token_filter_feed() does. A stream that outlives
 * a renewal carries the answers to later requests, so the newer token is blanked too. */
struct span bearer_filter(struct bearer *bearer, const struct oauth *oauth, struct span bytes);

/* At the end of the response: the bytes that were held back. */
struct span bearer_filter_rest(struct bearer *bearer);

void bearer_free(struct bearer *bearer, struct oauth *oauth);
