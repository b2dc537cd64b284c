#include "proxy/upstream/oauth/bearer.h"

void bearer_attach(struct bearer *bearer, struct oauth *oauth, CURL *easy,
                   struct curl_slist *headers)
{
    if (oauth == NULL || oauth_token(oauth) == NULL)
        return;
    blob_unref(bearer->token);
    free(bearer->header.data);
    bearer->token = blob_ref(oauth_token(oauth));
    bearer->header = (struct curl_slist){
        xformat("Authorization: Bearer %.*s", SPAN_ARG(bearer->token->bytes)), headers};
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, &bearer->header);
}

bool bearer_should_retry(struct bearer *bearer, const struct oauth *oauth, int status)
{
    const struct blob *token = oauth_token(oauth);
    if (status != 401 || token == NULL || token == bearer->token || bearer->is_second_try)
        return false;
    bearer->is_second_try = true;
    return true;
}

struct span bearer_filter(struct bearer *bearer, const struct oauth *oauth, struct span bytes)
{
    if (bearer->token == NULL)
        return bytes;
    bytes = token_filter_feed(&bearer->sent_filter, bearer->token->bytes, bytes);
    const struct blob *newer = oauth_token(oauth) != bearer->token ? oauth_token(oauth) : NULL;
    return token_filter_feed(&bearer->newer_filter, blob_span(newer), bytes);
}

struct span bearer_filter_rest(struct bearer *bearer)
{
    struct span rest = token_filter_feed(&bearer->sent_filter, SPAN_NONE, SPAN_NONE);
    return token_filter_feed(&bearer->newer_filter, SPAN_NONE, rest);
}

void bearer_free(struct bearer *bearer, struct oauth *oauth)
{
    oauth_leave(oauth, &bearer->waiter);
    blob_unref(bearer->token);
    free(bearer->header.data);
    token_filter_free(&bearer->sent_filter);
    token_filter_free(&bearer->newer_filter);
}
