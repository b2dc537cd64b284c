#include "proxy/upstream/oauth/token_filter.h"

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
