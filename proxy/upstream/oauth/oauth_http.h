/*
 * One HTTP request of the OAuth flows. It blocks, for at most ten seconds, so only `login` and a
 * worker thread make these. The upstream's fixed headers go only to the upstream's own origin.
 */
#pragma once

#include <jansson.h>

#include "config/config.h"

struct oauth_request {
    const char *url;
    const char *body;           /* to POST; NULL for a GET, which follows redirects in its origin */
    const char *const *headers; /* each "Name: value"; ends in NULL. NULL only asks for JSON */
    const char *user, *password; /* for Basic authentication, or NULL */
    bool wants_head_only;        /* the body may be an endless stream */
};

struct oauth_response {
    int status;
    json_t *json;          /* NULL unless the body is a JSON object */
    struct buf challenges; /* every WWW-Authenticate */
};

/* False, with the reason in `why`, if no response came. Free the response either way. */
bool oauth_http(const struct upstream_config *config, const struct oauth_request *request,
                struct oauth_response *response, struct buf *why);
void oauth_response_free(struct oauth_response *response);
