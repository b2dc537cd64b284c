/* Whatever the servers of an OAuth flow reply, only what is safe to use is accepted. */
#include <assert.h>

#include "proxy/upstream/http/url.h"
#include "proxy/upstream/oauth/bearer.h"
#include "proxy/upstream/oauth/oauth_parse.h"
#include "tests/fuzz/fuzz.h"

#define UPSTREAM "https://mcp.example/a/mcp"
#define ISSUER "https://auth.example"
#define TOKEN "token-token-token"

static void assert_printable(const char *text)
{
    for (; text != NULL && *text != '\0'; text++)
        assert(*text >= ' ' && *text <= '~');
}

static void try_challenge(struct span text)
{
    struct challenge challenge = challenge_parse(text);
    assert(challenge.is_bearer || (challenge.scope == NULL && challenge.resource_metadata == NULL));
    assert_printable(challenge.scope);
    char *twice = NULL;
    oauth_scope_add(&twice, challenge.scope);
    assert(!oauth_scope_add(&twice, challenge.scope));
    free(twice);
    challenge_free(&challenge);
}

static void try_metadata(const json_t *metadata, struct buf *why)
{
    if (oauth_check_resource(metadata, UPSTREAM, why)) {
        char *origin = url_origin(oauth_member(metadata, "resource"));
        assert(strcasecmp(origin, "https://mcp.example") == 0);
        free(origin);
    }
    char url[] = UPSTREAM;
    if (oauth_check_server(metadata, ISSUER, &(struct upstream_config){.url = url}, why)) {
        assert(span_starts(span_of(oauth_member(metadata, "issuer")), ISSUER));
        const char *endpoint = oauth_member(metadata, "token_endpoint");
        assert(span_starts_nocase(span_of(endpoint), "https://") && !url_is_loopback(endpoint));
        assert_printable(oauth_member(metadata, "authorization_endpoint"));
    }
}

static void try_tokens(const json_t *reply, struct buf *why)
{
    struct sign_in sign_in = {.issuer = xstrdup(ISSUER), .client_id = xstrdup("client")};
    if (oauth_take_tokens(&sign_in, reply, 1000, why)) {
        assert_printable(sign_in.access_token);
        assert(sign_in_renewal_ms(&sign_in) > sign_in.issued_ms);
        sign_in.account = oauth_account_of(&sign_in);
    }
    sign_in_free(&sign_in);
}

static void try_redirect(struct span query, struct buf *out)
{
    json_t *server = json_pack("{ss sb}", "issuer", ISSUER,
                               "authorization_response_iss_parameter_supported", true);
    out->n = 0;
    if (oauth_check_redirect(query, "s", server, out) == REDIRECT_GRANTED)
        assert(out->n > 0 && span_contains(query, "iss=") && span_contains(query, "state="));
    json_decref(server);
}

static void filter_in_pieces(struct buf *out, struct span text, size_t piece)
{
    struct token_filter filter = {0};
    for (size_t n; text.n > 0; text = span_after(text, n)) {
        n = text.n < piece ? text.n : piece;
        buf_add(out, token_filter_feed(&filter, SPAN(TOKEN), (struct span){text.p, n}));
    }
    buf_add(out, token_filter_feed(&filter, SPAN_NONE, SPAN_NONE));
    token_filter_free(&filter);
}

/* However the bytes are split, the token goes, and nothing else changes. */
static void try_filter(struct span text)
{
    struct buf whole = {0}, split = {0};
    filter_in_pieces(&whole, text, SIZE_MAX);
    filter_in_pieces(&split, text, 1 + text.n % 7);
    assert(span_equal(buf_span(&whole), buf_span(&split)));
    assert(!span_contains(buf_span(&whole), TOKEN));
    assert(span_contains(text, TOKEN) || span_equal(text, buf_span(&whole)));
    buf_free(&whole);
    buf_free(&split);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    struct buf why = {0};
    json_t *json = json_loadb(text.p, text.n, JSON_DECODE_INT_AS_REAL, NULL);
    try_challenge(text);
    try_metadata(json, &why);
    try_tokens(json, &why);
    try_redirect(text, &why);
    try_filter(text);
    json_decref(json);
    buf_free(&why);
    return 0;
}
