/* `login` and `logout`: OAuth's authorization code flow with PKCE, and forgetting its tokens. */
#include <curl/curl.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>
#include <uv.h>

#include "proxy/commands/commands.h"
#include "proxy/http/server.h"
#include "proxy/upstream/http/url.h"
#include "proxy/upstream/oauth/form.h"
#include "proxy/upstream/oauth/grant.h"
#include "proxy/upstream/oauth/oauth_parse.h"

enum { PATIENCE_MS = 10 * 60 * 1000, POLL_MS = 50, PASTE_MAX = 32 << 10 };

/* 32 bytes in base64url. */
struct nonce {
    char text[sodium_base64_ENCODED_LEN(32, sodium_base64_VARIANT_URLSAFE_NO_PADDING)];
};

static struct nonce encode(const unsigned char bytes[32])
{
    struct nonce nonce;
    sodium_bin2base64(nonce.text, sizeof nonce.text, bytes, 32,
                      sodium_base64_VARIANT_URLSAFE_NO_PADDING);
    return nonce;
}

static struct nonce random_nonce(void)
{
    unsigned char bytes[32];
    randombytes_buf(bytes, sizeof bytes);
    return encode(bytes);
}

static struct nonce pkce_challenge(const struct nonce *verifier)
{
    unsigned char digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(digest, (const unsigned char *)verifier->text, strlen(verifier->text));
    return encode(digest);
}

/*
 * Some servers give a refresh token only after a page of consent. OpenID Connect says so for the
 * scope offline_access. Others, such as Google, skip that page for whoever has seen it before.
 */
static bool needs_consent(const struct sign_in *sign_in, const struct sign_in *previous)
{
    return span_contains(span_of(sign_in->scope), "offline_access") ||
           (previous->refresh_token != NULL &&
            oauth_same_issuer(previous->issuer, sign_in->issuer));
}

/* The query of the authorization request. The caller frees it. */
static struct buf authorization_query(const struct sign_in *sign_in, const struct sign_in *previous,
                                      const char *redirect_uri, const char *state,
                                      struct nonce challenge, const struct oauth_config *oauth)
{
    struct buf query = {0};
    form_add(&query, "response_type", "code");
    form_add(&query, "client_id", sign_in->client_id);
    form_add(&query, "redirect_uri", redirect_uri);
    form_add(&query, "scope", sign_in->scope);

    /* A server has to ignore a parameter that it does not know (RFC 6749, section 3.1). */
    form_add(&query, "access_type", "offline");
    form_add(&query, "prompt", needs_consent(sign_in, previous) ? "consent" : NULL);
    form_add(&query, "resource", sign_in->resource);
    form_add(&query, "state", state);
    form_add(&query, "code_challenge", challenge.text);
    form_add(&query, "code_challenge_method", "S256");
    form_configure(&query, oauth);
    return query;
}

static void print_address(const char *endpoint, struct span query)
{
    fputs("Open this address in a browser, and sign in:\n\n", stderr);
    printf("%s%c%.*s\n", endpoint, strchr(endpoint, '?') != NULL ? '&' : '?', SPAN_ARG(query));
    fflush(stdout);
    fputs("\nIf the browser is on another machine, it ends on a page that cannot be loaded.\n"
          "Paste that page's address here, and press Enter.\n",
          stderr);
    if (form_has(query, "prompt")) /* such a page does not come back to us */
        fputs("If it asks for an administrator's approval, set `parameter = prompt=` in [oauth].\n",
              stderr);
}

static bool check_code_flow(const json_t *server, const struct oauth_config *oauth, struct buf *why)
{
    static const char methods[] = "code_challenge_methods_supported";
    bool is_silent = json_object_get(server, methods) == NULL;
    bool has_pkce = is_silent ? strings_contain(&oauth->parameter, "code_challenge_method=S256")
                              : oauth_lists(server, methods, "S256");
    if (oauth_member(server, "authorization_endpoint") == NULL)
        buf_add_string(why, "the authorization server signs no people in (for a service, set "
                            "grant = client_credentials in [oauth])");
    else if (!has_pkce)
        buf_printf(why,
                   "the authorization server does not declare PKCE with S256, without "
                   "which MCP forbids signing in%s",
                   is_silent ? " (if you know that it checks PKCE, as Entra ID does, set "
                               "`parameter = code_challenge_method=S256` in [oauth])"
                             : "");
    return why->n == 0;
}

/* The browser's way back from the authorization server: to a port on loopback or, from another
 * machine, as an address that is pasted into standard input. */
struct redirect {
    const json_t *server;
    struct nonce state;
    char *uri;                /* owned */
    struct http_server *http; /* owned; NULL if `uri` is not on this machine */
    enum redirect_verdict verdict;
    struct buf answer; /* the authorization code, or why there is none */
};

/* The first answer to this login counts. */
static enum redirect_verdict judge(struct redirect *redirect, struct span query)
{
    if (redirect->verdict != REDIRECT_UNRELATED)
        return REDIRECT_UNRELATED;
    redirect->verdict =
        oauth_check_redirect(query, redirect->state.text, redirect->server, &redirect->answer);
    return redirect->verdict;
}

static bool admit(void *context, struct exchange *x)
{
    (void)context, (void)x;
    return true;
}

static void reply(void *context, struct exchange *x, int status, const char *text)
{
    (void)context;
    http_add_header(x, "Cache-Control", SPAN("no-store"));
    http_reply_text(x, status, "text/plain", span_of(text));
}

static void serve(void *context, struct exchange *x)
{
    enum redirect_verdict verdict = judge(context, x->request.query);
    if (verdict == REDIRECT_GRANTED)
        reply(context, x, 200, "You can close this page and go back to the terminal.");
    else if (verdict == REDIRECT_REFUSED)
        reply(context, x, 400, "The login failed. The terminal says why.");
    else
        reply(context, x, 404, "This is not the answer to the login that is waiting.");
}

/* `uri` is the configured redirect_uri, or NULL for any free port. */
static bool listen_for_browser(struct redirect *redirect, const char *uri, struct buf *why)
{
    static const struct config limits = {.server = {.max_request = PASTE_MAX,
                                                    .max_connections = 64,
                                                    .request_timeout_ms = 10000,
                                                    .idle_timeout_ms = 10000}};
    sign_in_set(&redirect->uri, uri);
    if (uri != NULL && !(span_starts_nocase(span_of(uri), "http://") && url_is_loopback(uri)))
        return true;
    redirect->http = http_server_new(
        &(struct http_handler){
            .admit = admit, .serve = serve, .refuse = reply, .context = redirect},
        &limits);
    char host[] = "127.0.0.1";
    uint16_t port = uri != NULL ? url_port(uri) : 0;
    struct address address = {.text = xformat("%s:%u", host, port), .host = host, .port = port};
    bool good = http_server_listen(redirect->http, &address);
    if (!good)
        buf_printf(why, "the browser cannot come back to %s (see redirect_uri in [oauth])",
                   address.text);
    else if (uri == NULL)
        redirect->uri = xformat("http://%s:%u/callback", host, http_server_port(redirect->http));
    free(address.text);
    return good;
}

/* Judges each whole line, which may be in quotes. False at the input's end, or past its bound. */
static bool read_pasted(struct redirect *redirect, struct buf *input)
{
    ssize_t size = read(STDIN_FILENO, buf_room(input, PASTE_MAX), PASTE_MAX);
    input->n += size > 0 ? (size_t)size : 0;
    bool is_open = size > 0 && input->n < PASTE_MAX;
    struct span rest = buf_span(input);
    while (redirect->verdict == REDIRECT_UNRELATED && rest.n > 0 &&
           (!is_open || span_contains(rest, "\n"))) {
        struct span line = span_trim(span_cut(&rest, '\n'));
        if (line.n == 0)
            continue;
        span_cut(&line, '?');
        char *query = span_dup(line);
        if (judge(redirect, (struct span){query, strcspn(query, " \t#\"'")}) == REDIRECT_UNRELATED)
            fputs("That is not the answer to this login. Paste the whole address, with its code "
                  "and state.\n",
                  stderr);
        free(query);
    }
    memmove(input->p, rest.p, rest.n);
    input->n = rest.n;
    return is_open;
}

/* Standard input is polled beside the loop, because libuv cannot watch a file, and would leave a
 * terminal non-blocking. */
static void await_redirect(struct redirect *redirect)
{
    uv_loop_t *loop = uv_default_loop();
    struct pollfd fds[] = {{STDIN_FILENO, POLLIN}, {uv_backend_fd(loop), POLLIN}};
    struct buf pasted = {0};
    uint64_t deadline_ms = uv_now(loop) + PATIENCE_MS;
    while (redirect->verdict == REDIRECT_UNRELATED && uv_now(loop) < deadline_ms &&
           (redirect->http != NULL || fds[0].fd >= 0)) {
        if (poll(fds, COUNT(fds), POLL_MS) > 0 && fds[0].revents != 0 &&
            !read_pasted(redirect, &pasted))
            fds[0].fd = -1;
        uv_run(loop, UV_RUN_NOWAIT);
    }
    buf_free(&pasted);
    if (redirect->verdict == REDIRECT_UNRELATED)
        buf_add_string(&redirect->answer,
                       "the browser did not come back, and no address was pasted");
}

static void redirect_free(struct redirect *redirect)
{
    if (redirect->http != NULL) {
        http_server_close(redirect->http);
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
        http_server_free(redirect->http);
    }
    free(redirect->uri);
    buf_free(&redirect->answer);
}

static bool authorize(struct sign_in *sign_in, const struct sign_in *previous, const json_t *server,
                      const struct upstream_config *config, struct buf *why)
{
    struct redirect redirect = {server, random_nonce(), .verdict = REDIRECT_UNRELATED};
    bool good =
        listen_for_browser(&redirect, config->oauth.redirect_uri, why) &&
        (sign_in->client_id != NULL || grant_register(sign_in, server, redirect.uri, config, why));
    if (good) {
        struct nonce verifier = random_nonce();
        struct buf query = authorization_query(sign_in, previous, redirect.uri, redirect.state.text,
                                               pkce_challenge(&verifier), &config->oauth);
        print_address(oauth_member(server, "authorization_endpoint"), buf_span(&query));
        await_redirect(&redirect);
        const char *answer = buf_string(&redirect.answer);
        good = redirect.verdict == REDIRECT_GRANTED;
        if (good)
            good = grant_by_code(sign_in, answer, verifier.text, redirect.uri, config, why);
        else
            buf_printf(why, "%s%s", answer, form_advice(buf_span(&query), answer));
        buf_free(&query);
    }
    redirect_free(&redirect);
    return good;
}

/* With NULL, only finds out whether the file can be written. */
static bool store(const struct sign_in *sign_in, const char *path, struct buf *why)
{
    int lock = sign_in_lock(path, why);
    bool good = lock >= 0 && (sign_in == NULL || sign_in_save(sign_in, path, why));
    if (lock >= 0)
        close(lock);
    return good;
}

/* Replaces `sign_in`, which holds the previous one or {0}. */
static bool sign_in_person(struct sign_in *sign_in, const struct upstream_config *config,
                           struct buf *why)
{
    struct discovery discovery;
    struct sign_in fresh = {0};
    bool good = discover(&discovery, config, why) &&
                check_code_flow(discovery.server, &config->oauth, why) &&
                grant_prepare(&fresh, sign_in, &discovery, config, why) &&
                authorize(&fresh, sign_in, discovery.server, config, why);
    sign_in_free(sign_in);
    *sign_in = fresh;
    discovery_free(&discovery);
    return good;
}

/* A file that holds something else is not overwritten, since token_file may be a slip. */
static bool login(const struct upstream_config *config, struct buf *why)
{
    const char *path = config->oauth.token_file;
    struct sign_in sign_in;
    if (!sign_in_load(&sign_in, config, why)) {
        buf_add_string(why, " (remove it, or choose another with token_file)");
        return false;
    }
    if (!span_starts_nocase(span_of(config->url), "https:") && !url_is_loopback(config->url))
        warnx("the upstream's url is not HTTPS, so its token will cross the network in plain text");
    bool good = store(NULL, path, why) &&
                (config->oauth.grant == OAUTH_BY_LOGIN
                     ? sign_in_person(&sign_in, config, why)
                     : grant_by_client_credentials(&sign_in, config, why)) &&
                store(&sign_in, path, why);
    if (good)
        fprintf(stderr, "Signed in with %s. The tokens are in %s.\n", sign_in.issuer, path);
    if (good && config->oauth.grant == OAUTH_BY_LOGIN && !sign_in.refresh_token &&
        sign_in.expires_ms)
        log_warning("the server gave no refresh token, so this sign-in ends in %" PRId64
                    " s (it may give one for `parameter = prompt=consent`, or for another "
                    "parameter or scope, in [oauth])",
                    (sign_in.expires_ms - sign_in.issued_ms) / 1000);
    sign_in_free(&sign_in);
    return good;
}

static void revoke_tokens(struct sign_in *sign_in, const struct upstream_config *config)
{
    struct buf why = {0};
    if (sign_in->revocation_endpoint != NULL && !grant_revoke(sign_in, config, &why))
        log_warning("the tokens stay valid until they expire: %s", buf_string(&why));
    buf_free(&why);
}

static bool logout(const struct upstream_config *config, struct buf *why)
{
    const char *path = config->oauth.token_file;
    if (access(path, F_OK) != 0 && errno == ENOENT) {
        fputs("Not signed in.\n", stderr);
        return true;
    }
    int lock = sign_in_lock(path, why);
    if (lock < 0)
        return false;
    struct sign_in sign_in;
    bool good = sign_in_load(&sign_in, config, why);
    if (good && unlink(path) != 0) {
        buf_printf(why, "cannot remove %s: %s", path, strerror(errno));
        good = false;
    }
    close(lock);
    if (good) {
        revoke_tokens(&sign_in, config);
        fputs("Signed out.\n", stderr);
    }
    sign_in_free(&sign_in);
    return good;
}

/* Why OAuth does not apply to this upstream, or NULL. */
static const char *usage_problem(const struct config *config)
{
    const struct upstream_config *upstream = &config->upstream;
    const struct strings *skipped = &config->skipped_keys;
    if (strings_contain(skipped, "url") || strings_contain(skipped, "client_secret") ||
        strings_contain(skipped, "client_secret_file"))
        return "needs the url and the client's secret, and one of them is missing here";
    if (upstream->url == NULL)
        return "needs an upstream with a url: give --url URL, or -c FILE with url in [upstream]";
    if (url_port(upstream->url) == 0)
        return "needs a well-formed url (try https://example.com/mcp)";
    if (upstream->oauth.token_file == NULL)
        return "does not apply: header, forward_header or the url already sets Authorization";
    return NULL;
}

static int run(const struct arguments *arguments, const char *name,
               bool (*action)(const struct upstream_config *config, struct buf *why))
{
    const struct config *config = arguments->settings->config;
    const char *problem = usage_problem(config);
    if (problem != NULL) {
        warnx("%s %s", name, problem);
        return EXIT_USAGE;
    }
    struct buf why = {0};
    curl_global_init(CURL_GLOBAL_DEFAULT);
    bool good = action(&config->upstream, &why);
    curl_global_cleanup();
    if (!good)
        log_error("%s failed: %s", name, buf_string(&why));
    buf_free(&why);
    return good ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_login(const struct arguments *arguments)
{
    return run(arguments, "login", login);
}

int command_logout(const struct arguments *arguments)
{
    return run(arguments, "logout", logout);
}
