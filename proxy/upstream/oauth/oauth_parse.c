#include "proxy/upstream/oauth/oauth_parse.h"

#include <sodium.h>

#include "base/key.h"
#include "proxy/upstream/http/url.h"
#include "proxy/upstream/oauth/form.h"

enum { SCOPE_MAX = 4096, TOKEN_MAX = 32 << 10, LIFETIME_MAX_S = 10 * 365 * 24 * 3600 };

/* WWW-Authenticate */

static void skip_any(struct span *rest, const char *characters)
{
    while (rest->n > 0 && strchr(characters, rest->p[0]) != NULL)
        *rest = span_after(*rest, 1);
}

static struct span take_until(struct span *rest, const char *characters)
{
    struct span word = {rest->p, 0};
    while (word.n < rest->n && strchr(characters, rest->p[word.n]) == NULL)
        word.n++;
    *rest = span_after(*rest, word.n);
    return word;
}

static char *take_parameter_value(struct span *rest)
{
    if (!span_starts(*rest, "\""))
        return span_dup(take_until(rest, ", \t\r\n"));
    struct buf value = {0};
    size_t at = 1;
    for (; at < rest->n && rest->p[at] != '"'; at++) {
        at += rest->p[at] == '\\' && at + 1 < rest->n;
        buf_add_char(&value, rest->p[at]);
    }
    *rest = span_after(*rest, at + (at < rest->n));
    return buf_take(&value);
}

/* A word without "=" after it starts another challenge (RFC 9110, section 11.6.1). */
struct challenge challenge_parse(struct span values)
{
    struct challenge challenge = {0};
    bool in_bearer = false;
    for (skip_any(&values, ", \t\r\n"); values.n > 0; skip_any(&values, ", \t\r\n")) {
        struct span name = take_until(&values, "=, \t\r\n");
        skip_any(&values, " \t");
        if (!span_starts(values, "=")) {
            in_bearer = span_is_nocase(name, "Bearer");
            challenge.is_bearer |= in_bearer;
            continue;
        }
        skip_any(&values, "= \t");
        char *value = take_parameter_value(&values);
        if (in_bearer && span_is_nocase(name, "error"))
            sign_in_set(&challenge.error, value);
        else if (in_bearer && span_is_nocase(name, "scope"))
            oauth_scope_add(&challenge.scope, value);
        else if (in_bearer && span_is_nocase(name, "resource_metadata"))
            sign_in_set(&challenge.resource_metadata, value);
        free(value);
    }
    return challenge;
}

void challenge_free(struct challenge *challenge)
{
    free(challenge->error);
    free(challenge->scope);
    free(challenge->resource_metadata);
    *challenge = (struct challenge){0};
}

/* Printable ASCII without blanks, which is safe in a header, a log and a terminal. */
static bool is_one_word(struct span text)
{
    for (size_t i = 0; i < text.n; i++)
        if (text.p[i] <= ' ' || text.p[i] > '~')
            return false;
    return text.n > 0;
}

static bool scope_has(struct span scope, struct span name)
{
    while (scope.n > 0)
        if (span_equal(span_cut(&scope, ' '), name))
            return true;
    return false;
}

bool oauth_scope_add(char **scope, const char *more)
{
    bool added = false;
    for (struct span rest = span_of(more); rest.n > 0;) {
        struct span name = span_cut(&rest, ' '), old = span_of(*scope);
        if (!is_one_word(name) || old.n + name.n > SCOPE_MAX || scope_has(old, name))
            continue;
        char *joined = xformat("%.*s%s%.*s", SPAN_ARG(old), old.n > 0 ? " " : "", SPAN_ARG(name));
        free(*scope);
        *scope = joined;
        added = true;
    }
    return added;
}

/* Metadata */

const char *oauth_member(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL && text[0] != '\0' ? text : NULL;
}

bool oauth_lists(const json_t *object, const char *name, const char *item)
{
    const json_t *list = json_object_get(object, name);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (span_is(span_of(json_string_value(json_array_get(list, i))), item))
            return true;
    return false;
}

bool oauth_check_address(const char *what, const char *address, const char *upstream_url,
                         struct buf *why)
{
    struct span text = span_of(address);
    bool is_https = span_starts_nocase(text, "https://");
    bool is_loopback = url_is_loopback(address);
    char *user = url_user(address);
    const char *problem = NULL;
    if (!is_one_word(text) || !(is_https || span_starts_nocase(text, "http://")) ||
        url_port(address) == 0 || user != NULL)
        problem = "is not an HTTPS address";
    else if (is_loopback && !url_is_loopback(upstream_url))
        problem = "is on this machine, and the upstream is not";
    else if (!is_loopback && !is_https)
        problem = "does not use HTTPS";
    if (problem != NULL)
        buf_printf(why, "the %s \"%.200s\" %s", what, address != NULL ? address : "", problem);
    free(user);
    return problem == NULL;
}

bool oauth_same_origin(const char *url, const char *other)
{
    char *origin = url_origin(url), *other_origin = url_origin(other);
    bool is_same = origin != NULL && span_is_nocase(span_of(other_origin), origin);
    free(origin);
    free(other_origin);
    return is_same;
}

/* Whether `base` is the url, or a path above it on the same origin. */
static bool covers(const char *base, const char *url)
{
    char *path = url_path(base), *whole_path = url_path(url);
    bool is_above = oauth_same_origin(base, url) && span_starts(span_of(whole_path), path) &&
                    strchr("/", whole_path[strlen(path)]) != NULL;
    free(path);
    free(whole_path);
    return is_above;
}

bool oauth_check_resource(const json_t *metadata, const char *upstream_url, struct buf *why)
{
    const char *resource = oauth_member(metadata, "resource");
    if (resource == NULL || !covers(resource, upstream_url)) {
        buf_printf(why, "the upstream's OAuth metadata is for another resource, \"%.200s\"",
                   resource != NULL ? resource : "");
        return false;
    }
    const json_t *first = json_array_get(json_object_get(metadata, "authorization_servers"), 0);
    if (!json_is_string(first))
        buf_add_string(why, "the upstream's OAuth metadata names no authorization server");
    return json_is_string(first);
}

bool oauth_same_issuer(const char *issuer, const char *other)
{
    struct span a = span_of(issuer), b = span_of(other);
    a.n -= span_ends(a, "/");
    b.n -= span_ends(b, "/");
    return a.n > 0 && span_equal(a, b);
}

static const char *const endpoints[] = {"token_endpoint", "authorization_endpoint",
                                        "registration_endpoint", "revocation_endpoint"};

/* Anybody can claim to be an issuer. The claim is harmless if it comes from that issuer's origin,
 * or if it sends the code, the secret and the tokens only to addresses beneath the issuer. */
static bool may_speak_for(const json_t *metadata, const char *address, const char *issuer)
{
    bool stays_there = true;
    for (size_t i = 0; i < COUNT(endpoints); i++) {
        const char *endpoint = oauth_member(metadata, endpoints[i]);
        stays_there &= endpoint == NULL || covers(issuer, endpoint);
    }
    return stays_there || oauth_same_origin(address, issuer);
}

static bool check_issuer(const json_t *metadata, const char *address, const char *configured,
                         struct buf *why)
{
    const char *claimed = oauth_member(metadata, "issuer");
    bool is_at_address = oauth_same_issuer(claimed, address);
    bool is_credible = is_at_address ||
                       (is_one_word(span_of(claimed)) && may_speak_for(metadata, address, claimed));
    if (configured != NULL ? is_credible && oauth_same_issuer(claimed, configured) : is_at_address)
        return true;
    if (is_at_address)
        buf_printf(why, "the upstream's authorization server is %.200s, and [oauth] issuer is %s",
                   address, configured);
    else
        buf_printf(
            why, "the metadata of the authorization server %.200s names another issuer, \"%.200s\"",
            address, claimed != NULL ? claimed : "");
    if (is_credible)
        buf_printf(why, " (if you trust it, set `issuer = %.200s` in [oauth])", claimed);
    else if (claimed != NULL)
        buf_add_string(why, ", and has endpoints that are not that issuer's");
    return false;
}

bool oauth_check_server(const json_t *metadata, const char *address,
                        const struct upstream_config *config, struct buf *why)
{
    for (size_t i = 0; i < COUNT(endpoints); i++) {
        const char *endpoint = oauth_member(metadata, endpoints[i]);
        bool is_required = i == 0;
        if ((endpoint != NULL || is_required) &&
            !oauth_check_address(endpoints[i], endpoint, config->url, why))
            return false;
    }
    return check_issuer(metadata, address, config->oauth.issuer, why);
}

/* Tokens */

/* 0 if it is unknown. Some servers send the number as a string. */
static int64_t lifetime_ms(const json_t *expires_in)
{
    double seconds = json_is_string(expires_in) ? strtod(json_string_value(expires_in), NULL)
                                                : json_number_value(expires_in);
    return seconds >= 1 && seconds <= LIFETIME_MAX_S ? (int64_t)(seconds * 1000) : 0;
}

/* Servers also call a bearer token "user" or "bot". These types cannot be sent as one. */
static bool is_bearer_type(const char *type)
{
    static const char *const others[] = {"DPoP", "PoP", "mac", "N_A"};
    for (size_t i = 0; i < COUNT(others); i++)
        if (span_is_nocase(span_of(type), others[i]))
            return false;
    return true;
}

bool oauth_take_tokens(struct sign_in *sign_in, const json_t *reply, int64_t now_ms,
                       struct buf *why)
{
    if (oauth_member(reply, "access_token") == NULL)
        reply = json_object_get(reply, "authed_user"); /* where Slack may put a person's */
    struct span access = span_of(oauth_member(reply, "access_token"));
    const char *type = oauth_member(reply, "token_type");
    const char *refresh = oauth_member(reply, "refresh_token");
    if (!is_one_word(access) || access.n > TOKEN_MAX) {
        buf_add_string(why, "the authorization server's reply has no usable access_token");
        return false;
    }
    if (!is_bearer_type(type)) {
        buf_printf(why, "the authorization server's token is of the type %s, not Bearer", type);
        return false;
    }
    sign_in_set(&sign_in->access_token, access.p);
    if (refresh != NULL)
        sign_in_set(&sign_in->refresh_token, refresh);
    if (oauth_member(reply, "scope") != NULL) {
        sign_in_set(&sign_in->granted_scope, oauth_member(reply, "scope"));
        /* That is the access token's scope. A renewal needs this one too, for a new refresh token.
         */
        if (sign_in->refresh_token != NULL &&
            scope_has(span_of(sign_in->scope), SPAN("offline_access")))
            oauth_scope_add(&sign_in->granted_scope, "offline_access");
    }
    int64_t lifetime = lifetime_ms(json_object_get(reply, "expires_in"));
    sign_in->issued_ms = now_ms;
    sign_in->expires_ms = lifetime > 0 ? now_ms + lifetime : 0;
    return true;
}

/* The claims of a JWT, or NULL. It came straight from its issuer, so the signature is not checked.
 */
static json_t *claims_of(struct span token)
{
    span_cut(&token, '.');
    struct span payload = span_cut(&token, '.');
    unsigned char *bytes = xmalloc(payload.n + 1);
    size_t size = 0;
    json_t *claims = NULL;
    if (payload.n > 0 && sodium_base642bin(bytes, payload.n, payload.p, payload.n, NULL, &size,
                                           NULL, sodium_base64_VARIANT_URLSAFE_NO_PADDING) == 0)
        claims = json_loadb((const char *)bytes, size, 0, NULL);
    free(bytes);
    return claims;
}

/*
 * A JWT with a subject tells who signed in. Its other claims count too, since one may choose the
 * tenant, except those that are known to change with each login. Any other token tells nothing, so
 * each login counts as somebody new.
 */
char *oauth_account_of(const struct sign_in *sign_in)
{
    static const char *const per_login[] = {"iat", "exp",           "nbf",       "jti", "auth_time",
                                            "sid", "session_state", "client_id", "azp"};
    json_t *claims = claims_of(span_of(sign_in->access_token));
    const char *subject = oauth_member(claims, "sub");
    struct key key;
    if (subject != NULL && strcmp(subject, sign_in->client_id) != 0) {
        for (size_t i = 0; i < COUNT(per_login); i++)
            json_object_del(claims, per_login[i]);
        char *text = json_dumps(claims, JSON_COMPACT | JSON_SORT_KEYS);
        key = KEY_OF(span_of(sign_in->issuer), span_of(sign_in->scope), span_of(text));
        free(text);
    } else {
        randombytes_buf(key.bytes, sizeof key.bytes);
    }
    json_decref(claims);
    size_t size = 2 * sizeof key.bytes + 1;
    return sodium_bin2hex(xmalloc(size), size, key.bytes, sizeof key.bytes);
}

/* The authorization response */

/* RFC 9207. Until this has passed, not even an error may be believed. */
static bool is_from_issuer(struct span query, const json_t *server)
{
    char *iss = form_value(query, "iss");
    bool is_promised =
        json_is_true(json_object_get(server, "authorization_response_iss_parameter_supported"));
    bool good = iss != NULL ? span_is(span_of(oauth_member(server, "issuer")), iss) : !is_promised;
    free(iss);
    return good;
}

enum redirect_verdict oauth_check_redirect(struct span query, const char *state,
                                           const json_t *server, struct buf *out)
{
    enum redirect_verdict verdict = REDIRECT_REFUSED;
    char *echoed = form_value(query, "state"), *code = form_value(query, "code");
    char *error = form_value(query, "error"), *detail = form_value(query, "error_description");
    if (!span_is(span_of(echoed), state)) {
        verdict = REDIRECT_UNRELATED;
    } else if (!is_from_issuer(query, server)) {
        buf_add_string(out, "the answer may come from another authorization server (its iss is "
                            "missing or differs)");
    } else if (error != NULL || code == NULL || code[0] == '\0') {
        buf_printf(out, "the authorization server refused: %.100s%s%.300s",
                   error != NULL ? error : "it sent no code", detail != NULL ? ": " : "",
                   detail != NULL ? detail : "");
    } else {
        buf_add_string(out, code);
        verdict = REDIRECT_GRANTED;
    }
    free(echoed);
    free(code);
    free(error);
    free(detail);
    return verdict;
}
