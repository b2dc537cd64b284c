#include "config/loader.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/file.h"
#include "config/ini.h"
#include "config/suggest.h"

enum { KEY_FILE_MAX = 8 * 1024 };

static void check_exclusive(struct loader *loader, const char *one, const char *other)
{
    unsigned a = loader_line(loader, one), b = loader_line(loader, other);
    if (a > 0 && b > 0)
        loader_fail(loader, MAX(a, b), "%s: cannot go with %s on line %u (keep one of the two)",
                    a > b ? one : other, a > b ? other : one, MIN(a, b));
}

static void check_needs(struct loader *loader, const char *key, const char *needed)
{
    if (loader_line(loader, key) > 0 && loader_line(loader, needed) == 0)
        loader_fail(loader, loader_line(loader, key), "%s: needs %s too", key, needed);
}

static void check_watch_name(struct loader *loader, const struct list_item *item)
{
    const struct config *config = loader->config;
    for (size_t i = 0; i < config->watch_count; i++)
        if (strcmp(config->watches[i].name, item->value) == 0)
            return;
    struct suggestion suggestion = {.typed = span_of(item->value)};
    for (size_t i = 0; i < config->watch_count; i++)
        suggestion_offer(&suggestion, config->watches[i].name);
    struct buf advice = {0};
    suggestion_finish(&suggestion, &advice);
    loader_fail(loader, item->line, "%s: there is no section [watch %s] (%s)", item->key->name,
                item->value, buf_string(&advice));
    buf_free(&advice);
}

static void check_route(struct loader *loader, const struct list_item *item)
{
    const struct strings *names = &loader->config->sections[item->section].names;
    const struct list_item *first = loader->list_items;
    while (first->key != item->key || strcmp(first->value, item->value) != 0)
        first++;
    const char *owner = loader->config->sections[first->section].names.items[0];
    if (names->count > 1 || strpbrk(names->items[0], GLOB_CHARACTERS) != NULL)
        loader_fail(loader, item->line,
                    "path: %s can lead to only one endpoint (move it to a section with one name "
                    "and no glob)",
                    item->value);
    else if (strcmp(owner, names->items[0]) != 0)
        loader_fail(loader, item->line, "path: %s already leads to %s (choose another for %s)",
                    item->value, owner, names->items[0]);
}

static void check_forwarded(struct loader *loader, const struct list_item *item)
{
    unsigned key_line = MAX(loader_line(loader, "api_key"), loader_line(loader, "api_key_file"));
    if (key_line > 0 && strcmp(item->value, "authorization") == 0)
        loader_fail(loader, item->line,
                    "forward_header: Authorization carries the proxy's own api_key (line %u), "
                    "which must not reach the upstream (keep one of the two)",
                    key_line);
    const struct strings *fixed = &loader->config->upstream.header;
    for (size_t i = 0; i < fixed->count; i++) {
        struct span header = span_of(fixed->items[i]);
        if (span_is_nocase(span_cut(&header, ':'), item->value))
            loader_fail(loader, item->line,
                        "forward_header: %s is also a fixed header (keep one of the two)",
                        item->value);
    }
}

static const char *key_problem(struct span file, struct span key)
{
    const char *problem = ini_encoding_problem(file);
    if (problem == NULL && key.n == 0)
        return "the file is empty (put the key in it)";
    if (problem == NULL && has_control(key))
        return "the file has more than one line (it should hold the key alone)";
    return problem;
}

/* systemd makes /run/credentials/UNIT only while the service runs. */
static bool is_for_the_service_only(const char *path, int error)
{
    return error == EACCES || (error == ENOENT && span_starts(span_of(path), "/run/"));
}

char *crosscheck_read_secret(struct loader *loader, unsigned line, const char *key_name,
                             const char *path)
{
    struct buf file = {0};
    char *secret = NULL, *subject = xformat("%s:", path);
    int error = file_read(&file, path, KEY_FILE_MAX);
    struct span key = span_trim(span_skip_bom(buf_span(&file)));
    const char *problem = error != 0 ? strerror(error) : key_problem(buf_span(&file), key);
    if (is_for_the_service_only(path, error))
        loader_lacks_secret(loader, line, key_name, subject, problem);
    else if (problem != NULL)
        loader_fail(loader, line, "%s: %s %s", key_name, subject, problem);
    else
        secret = span_dup(key);
    free(subject);
    buf_free(&file);
    return secret;
}

/* `command = "/opt/My App/server"` is one program if that file exists, and otherwise two words. */
static void choose_quoted_command(struct loader *loader)
{
    struct upstream_config *upstream = &loader->config->upstream;
    const char *program = loader->unsplit_command;
    if (program == NULL || strchr(program, '/') == NULL)
        return;
    bool is_in_directory = upstream->directory != NULL && program[0] != '/';
    char *path =
        is_in_directory ? xformat("%s/%s", upstream->directory, program) : xstrdup(program);
    if (access(path, F_OK) == 0) {
        strings_free(&upstream->command);
        strings_add(&upstream->command, xstrdup(program));
    }
    free(path);
}

void crosscheck_file(struct loader *loader)
{
    check_exclusive(loader, "api_key", "api_key_file");
    check_exclusive(loader, "command", "url");
    check_exclusive(loader, "client_secret", "client_secret_file");
    if (loader_line(loader, "shared_url") > 0 && loader_line(loader, "namespace") == 0)
        loader_fail(loader, loader_line(loader, "shared_url"),
                    "shared_url: needs namespace too (give the same to all proxies whose upstreams "
                    "answer alike)");
    check_needs(loader, "tls_cert_file", "tls_key_file");
    check_needs(loader, "tls_key_file", "tls_cert_file");
    for (size_t i = 0; i < loader->list_item_count; i++) {
        const struct list_item *item = &loader->list_items[i];
        if (strcmp(item->key->name, "invalidate_on") == 0 ||
            strcmp(item->key->name, "restart_on") == 0)
            check_watch_name(loader, item);
        else if (strcmp(item->key->name, "path") == 0 && item->key->section == IN_ENDPOINT)
            check_route(loader, item);
        else if (strcmp(item->key->name, "forward_header") == 0)
            check_forwarded(loader, item);
    }
    struct server_config *server = &loader->config->server;
    if (server->api_key_file != NULL && server->api_key == NULL)
        server->api_key = crosscheck_read_secret(loader, loader_line(loader, "api_key_file"),
                                                 "api_key_file", server->api_key_file);
    choose_quoted_command(loader);
}

/* 0 or an errno value. */
static int path_error(const char *path, bool is_dir)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    if (S_ISDIR(status.st_mode) != is_dir)
        return is_dir ? ENOTDIR : EISDIR;
    return access(path, is_dir ? X_OK : R_OK) != 0 ? errno : 0;
}

/* Checked now, since a later failure to start the child or to connect would not name the key. */
static void check_path(struct loader *loader, const char *key_name, const char *path, bool is_dir)
{
    int error = path != NULL ? path_error(path, is_dir) : 0;
    if (error != 0)
        loader_fail(loader, loader_line(loader, key_name), "%s: %s: %s", key_name, path,
                    strerror(error));
}

/* Only a warning: one file may serve both kinds of upstream, with flags choosing between them. */
static void warn_of_unused(struct loader *loader, unsigned flag, const char *needs)
{
    for (EACH_KEY(key)) {
        unsigned line = loader->lines[key_index(key)];
        if (line > 0 && (key->flags & flag))
            loader_warn(loader, line, "%s: has no effect, since the upstream is not a %s",
                        key->name, needs);
    }
}

void crosscheck_upstream(struct loader *loader)
{
    const struct upstream_config *upstream = &loader->config->upstream;
    if (upstream->url != NULL) {
        check_path(loader, "ca_file", upstream->ca_file, false);
        warn_of_unused(loader, KEY_FOR_COMMAND, "command");
    } else if (upstream->command.count > 0) {
        check_path(loader, "directory", upstream->directory, true);
        warn_of_unused(loader, KEY_FOR_URL, "url");
    }
}
