#include "proxy/upstream/oauth/oauth_parse.h"

#include <curl/curl.h>
#include <sodium.h>

#include "base/key.h"
#include "proxy/upstream/http/url.h"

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
    struct url_facts facts = {0};
    const char *problem = NULL;
    if (!is_one_word(text) || !(is_https || span_starts_nocase(text, "http://")) ||
        !url_examine(address, &facts) || facts.user != NULL)
        problem = "is not an HTTPS address";
    else if (facts.is_loopback && !url_is_loopback(upstream_url))
        problem = "is on this machine, and the upstream is not";
    else if (!facts.is_loopback && !is_https)
        problem = "does not use HTTPS";
    if (problem != NULL)
        buf_printf(why, "the %s \"%.200s\" %s", what, address != NULL ? address : "", problem);
    free(facts.user);
    free(facts.password);
    return problem == NULL;
}

/* The resource may be the upstream's url, or a path above it on the same origin. */
static bool covers(const char *resource, const char *upstream_url)
{
    char *origin = url_origin(resource), *upstream_origin = url_origin(upstream_url);
    char *path = url_path(resource), *upstream_path = url_path(upstream_url);
    bool is_above = origin != NULL && strcasecmp(origin, upstream_origin) == 0 &&
                    span_starts(span_of(upstream_path), path) &&
                    strchr("/", upstream_path[strlen(path)]) != NULL;
    free(origin);
    free(upstream_origin);
    free(path);
    free(upstream_path);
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

bool oauth_check_server(const json_t *metadata, const char *issuer, const char *upstream_url,
                        struct buf *why)
{
    static const char *const optional[] = {"authorization_endpoint", "registration_endpoint",
                                           "revocation_endpoint"};
    struct span claimed = span_of(oauth_member(metadata, "issuer"));
    if (!span_is(claimed, issuer)) {
        buf_printf(why,
                   "the metadata of the authorization server %s names another issuer, \"%.*s\"",
                   issuer, SPAN_ARG(claimed));
        return false;
    }
    for (size_t i = 0; i < COUNT(optional); i++) {
        const char *address = oauth_member(metadata, optional[i]);
        if (address != NULL && !oauth_check_address(optional[i], address, upstream_url, why))
            return false;
    }
    return oauth_check_address("token_endpoint", oauth_member(metadata, "token_endpoint"),
                               upstream_url, why);
}

/* Tokens */

/* 0 if it is unknown. Some servers send the number as a string. */
static int64_t lifetime_ms(const json_t *expires_in)
{
    double seconds = json_is_string(expires_in) ? strtod(json_string_value(expires_in), NULL)
                                                : json_number_value(expires_in);
    return seconds >= 1 && seconds <= LIFETIME_MAX_S ? (int64_t)(seconds * 1000) : 0;
}

bool oauth_take_tokens(struct sign_in *sign_in, const json_t *reply, int64_t now_ms,
                       struct buf *why)
{
    struct span access = span_of(oauth_member(reply, "access_token"));
    const char *type = oauth_member(reply, "token_type");
    const char *refresh = oauth_member(reply, "refresh_token");
    if (!is_one_word(access) || access.n > TOKEN_MAX) {
        buf_add_string(why, "the authorization server's reply has no usable access_token");
        return false;
    }
    if (type != NULL && strcasecmp(type, "Bearer") != 0) {
        buf_add_string(why, "the authorization server's token is not of the type Bearer");
        return false;
    }
    sign_in_set(&sign_in->access_token, access.p);
    if (refresh != NULL)
        sign_in_set(&sign_in->refresh_token, refresh);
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

/* The decoded value, which the caller frees, or NULL. A NUL byte in it makes it empty. */
static char *query_value(struct span query, const char *name)
{
    while (query.n > 0) {
        struct span value = span_cut(&query, '&');
        if (!span_is(span_cut(&value, '='), name))
            continue;
        char *encoded = span_dup(value);
        for (char *plus = strchr(encoded, '+'); plus != NULL; plus = strchr(plus, '+'))
            *plus = ' ';
        int size = 0;
        char *decoded = curl_easy_unescape(NULL, encoded, 0, &size);
        char *copy = xstrdup(strlen(decoded) == (size_t)size ? decoded : "");
        curl_free(decoded);
        free(encoded);
        return copy;
    }
    return NULL;
}

/* RFC 9207. Until this has passed, not even an error may be believed. */
static bool is_from_issuer(struct span query, const json_t *server)
{
    char *iss = query_value(query, "iss");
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
    char *echoed = query_value(query, "state"), *code = query_value(query, "code");
    char *error = query_value(query, "error"), *detail = query_value(query, "error_description");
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
