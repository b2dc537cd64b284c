#include "proxy/upstream/oauth/bearer.h"

/* A shorter token could occur in an answer by chance, and blanking it would change the answer. */
enum { TOKEN_MIN = 12 };

/* The length of the longest end of `text` that is the start of the token. */
static size_t partial_match(struct span text, struct span token)
{
    size_t n = text.n < token.n ? text.n : token.n - 1;
    while (n > 0 &&
           (text.p[text.n - n] != token.p[0] || memcmp(text.p + text.n - n, token.p, n) != 0))
        n--;
    return n;
}

struct span token_filter_feed(struct token_filter *filter, struct span token, struct span bytes)
{
    bool is_on = token.n >= TOKEN_MIN;
    if (!is_on && filter->held.n == 0)
        return bytes;
    buf_add(&filter->held, bytes);
    filter->out.n = 0;
    struct span rest = buf_span(&filter->held);
    const char *found;
    while (is_on && rest.n > 0 && (found = memmem(rest.p, rest.n, token.p, token.n)) != NULL) {
        buf_add(&filter->out, span_between(rest.p, found));
        buf_add_string(&filter->out, "***");
        rest = span_after(rest, (size_t)(found - rest.p) + token.n);
    }
    size_t partial = is_on ? partial_match(rest, token) : 0;
    buf_add_bytes(&filter->out, rest.p, rest.n - partial);
    filter->held.n = 0;
    buf_add_bytes(&filter->held, token.p, partial);
    return buf_span(&filter->out);
}

void token_filter_free(struct token_filter *filter)
{
    buf_free(&filter->held);
    buf_free(&filter->out);
}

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
