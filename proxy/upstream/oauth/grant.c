#include "proxy/upstream/oauth/grant.h"

#include <curl/curl.h>

#include "config/redact.h"
#include "proxy/upstream/oauth/form.h"
#include "proxy/upstream/oauth/oauth_http.h"
#include "proxy/upstream/oauth/oauth_parse.h"

#define METHODS "token_endpoint_auth_methods_supported"
#define BY_BASIC "client_secret_basic"
#define BY_BASIC_ALONE BY_BASIC " alone" /* our own name: without client_id in the body */
#define BY_POST "client_secret_post"
#define BY_NOTHING "none"

/* How to present a secret. A server that lists no methods takes Basic (RFC 8414). */
static const char *secret_method(const json_t *server)
{
    bool wants_post =
        oauth_lists(server, METHODS, BY_POST) && !oauth_lists(server, METHODS, BY_BASIC);
    return wants_post ? BY_POST : BY_BASIC;
}

/* A client id that is a URL names a metadata document, and so works with any server. */
static bool is_metadata_document(const struct oauth_config *oauth)
{
    return span_starts(span_of(oauth->client_id), "https://") && oauth->client_secret == NULL;
}

static bool should_register(const struct oauth_config *oauth, const json_t *server)
{
    return oauth->client_id == NULL ||
           (is_metadata_document(oauth) && oauth_member(server, "registration_endpoint") != NULL &&
            !json_is_true(json_object_get(server, "client_id_metadata_document_supported")));
}

/* The upstream names the server, so it could have a configured secret sent to one of its own. */
static bool check_same_issuer(const struct sign_in *previous, const char *issuer,
                              const struct oauth_config *oauth, struct buf *why)
{
    if (oauth->client_id == NULL || oauth->issuer != NULL || is_metadata_document(oauth) ||
        !span_is(span_of(previous->client_id), oauth->client_id) ||
        oauth_same_issuer(previous->issuer, issuer))
        return true;
    buf_printf(why,
               "client_id belongs to %s, and the upstream now names the authorization server %s "
               "(if that is right, set issuer in [oauth] to it)",
               previous->issuer, issuer);
    return false;
}

bool grant_prepare(struct sign_in *out, const struct sign_in *previous,
                   const struct discovery *discovery, const struct upstream_config *config,
                   struct buf *why)
{
    const struct oauth_config *oauth = &config->oauth;
    const json_t *server = discovery->server;
    *out = (struct sign_in){.url = xstrdup(config->url), .resource = xstrdup(discovery->resource)};
    sign_in_set(&out->issuer, oauth_member(server, "issuer"));
    sign_in_set(&out->token_endpoint, oauth_member(server, "token_endpoint"));
    sign_in_set(&out->revocation_endpoint, oauth_member(server, "revocation_endpoint"));
    if (!should_register(oauth, server)) {
        sign_in_set(&out->client_id, oauth->client_id);
        sign_in_set(&out->auth_method,
                    oauth->client_secret != NULL ? secret_method(server) : BY_NOTHING);
    }

    /* A configured scope is a limit. Otherwise a step-up keeps what was granted before. */
    for (size_t i = 0; i < oauth->scope.count; i++)
        oauth_scope_add(&out->scope, oauth->scope.items[i]);
    if (oauth->scope.count == 0) {
        oauth_scope_add(&out->scope, discovery->scope);
        if (oauth->grant == OAUTH_BY_LOGIN && span_is(span_of(previous->issuer), out->issuer)) {
            oauth_scope_add(&out->scope, previous->scope);
            oauth_scope_add(&out->scope, previous->wanted_scope);
        }
    }
    /* Alone, offline_access would take the place of the server's default scope. */
    if (oauth->grant == OAUTH_BY_LOGIN && out->scope != NULL &&
        oauth_lists(server, "scopes_supported", "offline_access"))
        oauth_scope_add(&out->scope, "offline_access");
    return check_same_issuer(previous, out->issuer, oauth, why);
}

/* The server's own words may quote the request, so `secrets` are blanked in them. */
static void describe_error(struct buf *why, const char *what, const struct oauth_response *response,
                           const struct strings *secrets)
{
    enum { QUOTED_MAX = 160 };
    static const char *const members[] = {"error", "error_description"};
    buf_printf(why, "the authorization server refused %s with HTTP status %d", what,
               response->status);
    for (size_t i = 0; i < COUNT(members); i++) {
        struct span text = span_of(oauth_member(response->json, members[i]));
        bool is_cut = text.n > QUOTED_MAX;
        buf_add_string(why, text.n > 0 ? ": " : "");
        redact(why, (struct span){text.p, is_cut ? QUOTED_MAX : text.n}, is_cut, secrets);
    }
}

static bool take_client(struct sign_in *sign_in, const struct oauth_response *response,
                        const char *asked_method, struct buf *why)
{
    const json_t *client = response->json;
    if (response->status >= 300 || oauth_member(client, "client_id") == NULL) {
        describe_error(why, "to register a client", response, &(struct strings){0});
        buf_add_string(why, " (register one yourself, and set client_id in [oauth])");
        return false;
    }
    const char *method = oauth_member(client, "token_endpoint_auth_method");
    sign_in_set(&sign_in->client_id, oauth_member(client, "client_id"));
    sign_in_set(&sign_in->client_secret, oauth_member(client, "client_secret"));
    sign_in_set(&sign_in->auth_method, method != NULL ? method : asked_method);
    return true;
}

bool grant_register(struct sign_in *sign_in, const json_t *server, const char *redirect_uri,
                    const struct upstream_config *config, struct buf *why)
{
    static const char *const headers[] = {"Accept: application/json",
                                          "Content-Type: application/json", NULL};
    const char *endpoint = oauth_member(server, "registration_endpoint");
    if (endpoint == NULL) {
        buf_printf(why,
                   "%s does not let clients register themselves: register one there, and set "
                   "client_id in [oauth]",
                   sign_in->issuer);
        return false;
    }
    const char *method =
        oauth_lists(server, METHODS, BY_NOTHING) ? BY_NOTHING : secret_method(server);
    json_t *client =
        json_pack("{ss ss s[s] s[ss] s[s] ss ss*}", "client_name", "ergo-mcp-proxy",
                  "application_type", "native", "redirect_uris", redirect_uri, "grant_types",
                  "authorization_code", "refresh_token", "response_types", "code",
                  "token_endpoint_auth_method", method, "scope", sign_in->scope);
    char *body = json_dumps(client, JSON_COMPACT);
    struct oauth_response response;
    bool good =
        oauth_http(config, &(struct oauth_request){endpoint, body, headers}, &response, why) &&
        take_client(sign_in, &response, method, why);
    oauth_response_free(&response);
    free(body);
    json_decref(client);
    return good;
}

static const char *secret_of(const struct sign_in *sign_in, const struct oauth_config *oauth)
{
    if (sign_in->client_secret != NULL)
        return sign_in->client_secret;
    return span_is(span_of(oauth->client_id), sign_in->client_id) ? oauth->client_secret : NULL;
}

/* A form that the client sends to the authorization server, and the last answer to it. */
struct client_request {
    struct sign_in *sign_in;
    const struct upstream_config *config;
    const char *what; /* for messages: "the server refused ..." */
    struct buf form;
    struct oauth_response response; /* its status is 0 if none came */
    struct buf failure;             /* why it was not granted */
};

static const char *error_of(const struct client_request *r)
{
    return oauth_member(r->response.json, "error");
}

static bool has_error(const struct client_request *r, const char *error)
{
    return span_is(span_of(error_of(r)), error);
}

static void explain(struct client_request *r)
{
    struct strings secrets = {0};
    redact_add_secret(&secrets, span_of(secret_of(r->sign_in, &r->config->oauth)));
    redact_add_secret(&secrets, span_of(r->sign_in->access_token));
    redact_add_secret(&secrets, span_of(r->sign_in->refresh_token));
    describe_error(&r->failure, r->what, &r->response, &secrets);
    strings_free(&secrets);
    buf_add_string(&r->failure, form_advice(buf_span(&r->form), buf_string(&r->failure)));
}

/* Sends it once, with the client's credentials. True if the server grants it. */
static bool post(struct client_request *r, const char *endpoint)
{
    const struct sign_in *sign_in = r->sign_in;
    const char *secret = secret_of(sign_in, &r->config->oauth);
    char *user = NULL, *password = NULL;
    struct buf body = {0};
    buf_add(&body, buf_span(&r->form));
    if (secret != NULL && span_starts(span_of(sign_in->auth_method), BY_BASIC)) {
        user = curl_easy_escape(NULL, sign_in->client_id, 0); /* RFC 6749, section 2.3.1 */
        password = curl_easy_escape(NULL, secret, 0);
    } else if (strcmp(sign_in->auth_method, BY_POST) == 0) {
        form_add(&body, "client_secret", secret);
    }
    if (user == NULL || strcmp(sign_in->auth_method, BY_BASIC_ALONE) != 0)
        form_add(&body, "client_id", sign_in->client_id);
    oauth_response_free(&r->response);
    r->failure.n = 0;
    struct oauth_request request = {endpoint, buf_string(&body), NULL, user, password};
    bool is_answered = oauth_http(r->config, &request, &r->response, &r->failure);
    curl_free(user);
    curl_free(password);
    buf_free(&body);

    /* Some servers send an error with status 200. */
    bool is_granted = is_answered && r->response.status == 200 && error_of(r) == NULL;
    if (is_answered && !is_granted)
        explain(r);
    return is_granted;
}

/* Completes the form of a token request. */
static void end_form(struct client_request *r)
{
    form_add(&r->form, "resource", r->sign_in->resource);
    form_configure(&r->form, &r->config->oauth);
}

static bool get_tokens(struct client_request *r)
{
    return post(r, r->sign_in->token_endpoint) &&
           oauth_take_tokens(r->sign_in, r->response.json, sign_in_now_ms(), &r->failure);
}

/* Frees the request, and returns `good`. */
static bool finish(struct client_request *r, bool good, struct buf *why)
{
    if (!good)
        buf_add(why, buf_span(&r->failure));
    buf_free(&r->form);
    buf_free(&r->failure);
    oauth_response_free(&r->response);
    return good;
}

/* Whether the server may have refused the way in which the client presented its secret. */
static bool may_be_about_client(const struct client_request *r)
{
    struct span error = span_of(error_of(r));
    int status = r->response.status;
    return status == 401 || (status == 400 && error.n == 0) ||
           (status <= 403 && (span_contains(error, "client") || span_is(error, "invalid_request")));
}

/*
 * Servers differ in how they take a secret, and their metadata does not always say. So a new
 * sign-in tries each way at the same endpoint, and keeps the one that works for its renewals.
 */
static bool get_first_tokens(struct client_request *r)
{
    static const char *const ways[] = {BY_POST, BY_BASIC_ALONE, BY_BASIC};
    struct sign_in *sign_in = r->sign_in;
    if (secret_of(sign_in, &r->config->oauth) == NULL ||
        strcmp(sign_in->auth_method, BY_NOTHING) == 0)
        return get_tokens(r);

    /* An error that is not invalid_client shows that the server knew the client, and says more. */
    struct buf best = {0};
    bool good = false;
    size_t first = strcmp(sign_in->auth_method, BY_POST) == 0 ? 0 : 1;
    for (size_t i = 0; !good && i < COUNT(ways) && (i == 0 || may_be_about_client(r)); i++) {
        sign_in_set(&sign_in->auth_method, ways[(first + i) % COUNT(ways)]);
        good = get_tokens(r);
        if (i == 0 || !may_be_about_client(r) || span_contains(buf_span(&best), "invalid_client")) {
            best.n = 0;
            buf_add(&best, buf_span(&r->failure));
        }
    }
    buf_free(&r->failure);
    r->failure = best;
    return good;
}

bool grant_by_code(struct sign_in *sign_in, const char *code, const char *verifier,
                   const char *redirect_uri, const struct upstream_config *config, struct buf *why)
{
    struct client_request r = {sign_in, config, "the code"};
    form_add(&r.form, "grant_type", "authorization_code");
    form_add(&r.form, "code", code);
    form_add(&r.form, "code_verifier", verifier);
    form_add(&r.form, "redirect_uri", redirect_uri);
    end_form(&r);
    bool good = get_first_tokens(&r);
    if (good)
        sign_in->account = oauth_account_of(sign_in);
    return finish(&r, good, why);
}

static bool refresh(struct client_request *r, const char *scope)
{
    form_add(&r->form, "grant_type", "refresh_token");
    form_add(&r->form, "refresh_token", r->sign_in->refresh_token);
    form_add(&r->form, "scope", scope);
    end_form(r);
    return get_tokens(r);
}

/*
 * RFC 6749 makes the scope optional here. Entra ID needs it, and Salesforce refuses it, so it is
 * sent, and left out of a second try. Unless the server named the scope, its first error counts:
 * the second may only be about the lack of one.
 */
bool grant_by_refresh(struct sign_in *sign_in, const struct upstream_config *config,
                      struct buf *why)
{
    struct client_request first = {sign_in, config, "the refresh token"}, second = first;
    const char *scope = sign_in->granted_scope != NULL ? sign_in->granted_scope : sign_in->scope;
    bool good = refresh(&first, scope), is_refused = scope != NULL && error_of(&first) != NULL;
    bool names_scope = is_refused && strcasestr(buf_string(&first.failure), "scope") != NULL;
    if (names_scope || (is_refused && has_error(&first, "invalid_request")))
        good = refresh(&second, NULL);
    struct client_request *telling = names_scope ? &second : &first;
    if (telling->response.status < 500 && has_error(telling, "invalid_grant"))
        sign_in_set(&sign_in->refresh_token, NULL);
    finish(names_scope ? &first : &second, true, why);
    return finish(telling, good, why);
}

char *grant_client_account(const struct upstream_config *config)
{
    struct buf account = {0};
    buf_printf(&account, GRANT_CLIENT_PREFIX "%s", config->oauth.client_id);
    for (size_t i = 0; i < config->oauth.scope.count; i++)
        buf_printf(&account, "\n%s", config->oauth.scope.items[i]);
    /* A parameter such as audience or organization may choose whose data the token reaches. */
    for (size_t i = 0; i < config->oauth.parameter.count; i++)
        buf_printf(&account, "\n&%s", config->oauth.parameter.items[i]);
    return buf_take(&account);
}

bool grant_by_client_credentials(struct sign_in *sign_in, const struct upstream_config *config,
                                 struct buf *why)
{
    struct discovery discovery;
    struct sign_in fresh = {0};
    bool good = false;
    if (discover(&discovery, config, why) &&
        grant_prepare(&fresh, sign_in, &discovery, config, why)) {
        struct client_request r = {&fresh, config, "the client credentials"};
        form_add(&r.form, "grant_type", "client_credentials");
        form_add(&r.form, "scope", fresh.scope);
        end_form(&r);
        good = finish(&r, get_first_tokens(&r), why);
    }
    if (good) {
        sign_in_free(sign_in);
        *sign_in = fresh;
        sign_in->account = grant_client_account(config);
    } else {
        sign_in_free(&fresh);
    }
    discovery_free(&discovery);
    return good;
}

bool grant_revoke(struct sign_in *sign_in, const struct upstream_config *config, struct buf *why)
{
    bool has_refresh = sign_in->refresh_token != NULL; /* which takes its access tokens along */
    struct client_request r = {sign_in, config, "to revoke the token"};
    form_add(&r.form, "token", has_refresh ? sign_in->refresh_token : sign_in->access_token);
    form_add(&r.form, "token_type_hint", has_refresh ? "refresh_token" : "access_token");
    return finish(&r, post(&r, sign_in->revocation_endpoint), why);
}
