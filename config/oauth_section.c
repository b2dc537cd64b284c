#include "config/loader.h"

#include <sodium.h>
#include <unistd.h>

#include "base/key.h"
#include "config/environment.h"

enum { NAME_BYTES = 8 };

/* The line of one of the section's keys, or 0. */
static unsigned any_line(const struct loader *loader)
{
    for (EACH_KEY(key))
        if (key->section == IN_OAUTH && loader->lines[key_index(key)] > 0)
            return loader->lines[key_index(key)];
    return 0;
}

/* The key that already fills the Authorization header, or NULL. */
static const char *other_authorization(const struct upstream_config *upstream)
{
    for (size_t i = 0; i < upstream->header.count; i++)
        if (span_starts_nocase(span_of(upstream->header.items[i]), "authorization:"))
            return "header";
    if (strings_contain(&upstream->forward_header, "authorization"))
        return "forward_header";
    const char *authority = strstr(upstream->url, "//") + strlen("//");
    return authority[strcspn(authority, "@/?#")] == '@' ? "the user in url" : NULL;
}

static void check_client(struct loader *loader)
{
    struct oauth_config *oauth = &loader->config->upstream.oauth;
    unsigned file_line = loader_line(loader, "client_secret_file");
    unsigned secret_line = file_line > 0 ? file_line : loader_line(loader, "client_secret");
    if (secret_line > 0 && loader_line(loader, "client_id") == 0)
        loader_fail(loader, secret_line, "a client's secret needs its client_id too");
    else if (oauth->grant == OAUTH_BY_CLIENT_CREDENTIALS && secret_line == 0)
        loader_fail(loader, loader_line(loader, "grant"),
                    "grant: client_credentials needs client_id, and client_secret or "
                    "client_secret_file");
    else if (oauth->client_secret_file != NULL && oauth->client_secret == NULL)
        oauth->client_secret = crosscheck_read_secret(loader, file_line, "client_secret_file",
                                                      oauth->client_secret_file);
}

/* The caller frees it. */
static char *absolute_path(const char *path)
{
    char *directory = path[0] != '/' ? getcwd(NULL, 0) : NULL;
    char *whole = directory != NULL ? xformat("%s/%s", directory, path) : xstrdup(path);
    free(directory);
    return whole;
}

/* People copy, share and delete caches. */
static void check_outside_cache(struct loader *loader)
{
    const struct config *config = loader->config;
    if (config->cache.dir == NULL)
        return;
    char *dir = absolute_path(config->cache.dir),
         *file = absolute_path(config->upstream.oauth.token_file);
    size_t n = strlen(dir) - span_ends(span_of(dir), "/");
    if (strncmp(file, dir, n) == 0 && file[n] == '/')
        loader_fail(loader, loader_line(loader, "token_file"),
                    "token_file: %s is inside the cache directory (keep tokens elsewhere)", file);
    free(dir);
    free(file);
}

/* One file for each upstream, and for each client that signs in by itself. */
static char *default_token_file(const struct upstream_config *upstream, char *const *environment)
{
    bool is_client = upstream->oauth.grant == OAUTH_BY_CLIENT_CREDENTIALS;
    struct key key =
        KEY_OF(span_of(upstream->url), span_of(is_client ? upstream->oauth.client_id : NULL));
    char name[2 * NAME_BYTES + 1], *dir = environment_state_dir(environment);
    char *path =
        xformat("%s/oauth-%s.json", dir, sodium_bin2hex(name, sizeof name, key.bytes, NAME_BYTES));
    free(dir);
    return path;
}

/* Quotes the value for a shell, if it needs that. */
static void add_option(struct buf *out, const char *option, const char *value)
{
    bool is_plain = is_made_of(span_of(value), "/.-_:@+,=");
    buf_printf(out, " %s %s", option, is_plain ? "" : "'");
    for (; *value != '\0'; value++)
        buf_printf(out, *value == '\'' ? "'\\%c'" : "%c", *value);
    buf_add_string(out, is_plain ? "" : "'");
}

static void add_path_option(struct buf *out, const char *option, const char *path)
{
    char *whole = absolute_path(path);
    add_option(out, option, whole);
    free(whole);
}

/* Callers see this command, so it leaves out a url whose query may hold a secret. */
static char *login_command(const struct config *config, bool has_url_flag, bool names_token_file)
{
    const char *url = config->upstream.url;
    struct buf command = {0};
    buf_add_string(&command, "ergo-mcp-proxy login");
    if (config->file != NULL)
        add_path_option(&command, "-c", config->file);
    if (has_url_flag)
        add_option(&command, "--url", strchr(url, '?') == NULL ? url : "URL");
    if (names_token_file)
        add_path_option(&command, "--token-file", config->upstream.oauth.token_file);
    return buf_take(&command);
}

void oauth_section_complete(struct loader *loader, bool has_url_flag, bool has_token_file_flag)
{
    struct upstream_config *upstream = &loader->config->upstream;
    struct oauth_config *oauth = &upstream->oauth;
    unsigned line = any_line(loader);
    oauth->is_configured = line > 0;
    check_client(loader);
    const char *other = upstream->url != NULL ? other_authorization(upstream) : NULL;
    if (other != NULL && (line > 0 || has_token_file_flag))
        loader_fail(loader, line,
                    "OAuth cannot go with %s, which also sets Authorization (keep "
                    "one of the two)",
                    other);
    if (upstream->url == NULL || other != NULL) {
        setting_free(&TYPE_FILE, &oauth->token_file);
        return;
    }

    /* The person who signs in for a service has another state directory than the service. */
    bool names_token_file = has_token_file_flag;
    if (oauth->token_file != NULL) {
        check_outside_cache(loader);
    } else {
        oauth->token_file = default_token_file(upstream, loader->environment);
        names_token_file = environment_get(loader->environment, SPAN("STATE_DIRECTORY")) != NULL;
    }
    oauth->login_command = login_command(loader->config, has_url_flag, names_token_file);
}
