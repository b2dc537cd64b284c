#include "config/loader.h"

#include <errno.h>

#include "base/utf8.h"
#include "config/file.h"
#include "config/ini.h"

#define NETWORK_GRAPH BUILT_IN_TEMPLATE "network-graph"

enum { TEMPLATE_MAX = 16 << 20, NAME_MAX_LENGTH = 64 };

extern const struct span network_graph_html;

/* Clients */

struct client_config *client_section_open(struct loader *loader, const char *name)
{
    struct config *config = loader->config;
    for (size_t i = 0; i < config->client_count; i++)
        if (strcmp(config->clients[i].name, name) == 0)
            return NULL;
    config->clients =
        xrealloc(config->clients, (config->client_count + 1) * sizeof *config->clients);
    struct client_config *client = &config->clients[config->client_count++];
    *client = (struct client_config){.name = xstrdup(name)};
    section_set_defaults(IN_CLIENT, client);
    return client;
}

void client_section_close(struct loader *loader, struct client_config *client, unsigned line)
{
    client->line = line;
    client->has_format = loader_line_in(loader, IN_CLIENT, "format") > 0;
    client->has_max_tokens = loader_line_in(loader, IN_CLIENT, "max_tokens") > 0;
    unsigned file_line = loader_line_in(loader, IN_CLIENT, "api_key_file");
    if (loader_line_in(loader, IN_CLIENT, "api_key") == 0 && file_line == 0)
        loader_fail(loader, line, "[client %s] has no key (add api_key or api_key_file)",
                    client->name);
    for (size_t i = 0; i < client->api_key_files.count; i++) {
        char *key = crosscheck_read_secret(loader, file_line, "api_key_file",
                                           client->api_key_files.items[i]);
        if (key != NULL)
            strings_add(&client->api_keys, key);
    }
    for (const struct client_config *other = loader->config->clients; other < client; other++)
        for (size_t i = 0; i < client->api_keys.count; i++)
            if (strings_contain(&other->api_keys, client->api_keys.items[i]))
                loader_fail(loader, line,
                            "[client %s] has a key of [client %s] (give each its own)",
                            client->name, other->name);
}

void client_sections_check(struct loader *loader)
{
    const struct config *config = loader->config;
    for (size_t i = 0; i < config->client_count; i++) {
        const struct client_config *client = &config->clients[i];
        if (config->server.api_key != NULL &&
            strings_contain(&client->api_keys, config->server.api_key))
            loader_fail(loader, client->line,
                        "[client %s] has the api_key of [server] (give each its own)",
                        client->name);
    }
    if (config->client_count > 0 &&
        strings_contain(&config->upstream.forward_header, "authorization"))
        loader_fail(loader, loader_line(loader, "forward_header"),
                    "forward_header: Authorization carries the keys of the [client] sections, "
                    "which must not reach the upstream (keep one of the two)");
}

/* Pages */

const char *page_section_open(struct loader *loader, const struct strings *names, void **page)
{
    /* The name becomes that of a function for a model, and their APIs allow no more than this. */
    if (names->count != 1 || !is_made_of(span_of(names->items[0]), "_-") ||
        strlen(names->items[0]) > NAME_MAX_LENGTH)
        return "takes one name of up to 64 letters, digits, _ and -, as in [page address_graph]";
    struct config *config = loader->config;
    for (size_t i = 0; i < config->page_count; i++)
        if (strcmp(config->pages[i].name, names->items[0]) == 0)
            return "repeats the name of an earlier page (give it another)";
    config->pages = xrealloc(config->pages, (config->page_count + 1) * sizeof *config->pages);
    config->pages[config->page_count] = (struct page_config){.name = xstrdup(names->items[0])};
    *page = &config->pages[config->page_count++];
    return NULL;
}

static const char *template_problem(struct span text)
{
    const char *problem = ini_encoding_problem(text);
    if (problem != NULL)
        return problem;
    for (size_t at = 0, n; at < text.n; at += n) {
        n = utf8_length(text.p + at, text.p + text.n);
        if (n == 0)
            return "the file is not UTF-8 (save it as that)";
    }
    if (!span_contains(text, PAGE_DATA_MARKER))
        return "the file has no place for the data (add <script id=\"data\" "
               "type=\"application/json\">" PAGE_DATA_MARKER "</script>)";
    return NULL;
}

static void read_template(struct loader *loader, struct page_config *page)
{
    struct buf text = {0};
    const char *problem = NULL;
    if (strcmp(page->template_file, NETWORK_GRAPH) == 0) {
        buf_add(&text, network_graph_html);
    } else if (span_starts(span_of(page->template_file), BUILT_IN_TEMPLATE)) {
        problem = "there is no such template (try " NETWORK_GRAPH ")";
    } else {
        int error = file_read(&text, page->template_file, TEMPLATE_MAX);
        problem = error == EFBIG ? "the file is over 16M"
                  : error != 0   ? strerror(error)
                                 : template_problem(buf_span(&text));
    }
    if (problem != NULL)
        loader_fail(loader, loader_line_in(loader, IN_PAGE, "template"), "template: %s: %s",
                    page->template_file, problem);
    page->template_text = buf_take(&text);
}

static void add_own_path(struct loader *loader, struct page_config *page)
{
    struct buf why = {0};
    char *path = xformat("/%s", page->name);
    if (!loader_store(loader, key_find_in(IN_PAGE, SPAN("path")), page, span_of(path), &why))
        loader_fail(loader, page->line, "[page %s]: %s %s", page->name, path, buf_string(&why));
    free(path);
    buf_free(&why);
}

void page_section_close(struct loader *loader, struct page_config *page, unsigned line)
{
    page->line = line;
    add_own_path(loader, page);
    if (loader_line_in(loader, IN_PAGE, "endpoint") == 0)
        loader_fail(loader, line, "[page %s] has no endpoint to call (add \"endpoint = TOOL\")",
                    page->name);
    if ((loader_line_in(loader, IN_PAGE, "html") > 0) ==
        (loader_line_in(loader, IN_PAGE, "template") > 0))
        loader_fail(loader, line,
                    "[page %s] needs either \"html = QUERY\" or \"template = FILE\", and not both",
                    page->name);
    else if (page->template_file != NULL)
        read_template(loader, page);
}

/* The name of the endpoint, or of a page before this one, that has the path; or NULL. */
static const char *other_owner(const struct config *config, const struct page_config *page,
                               const char *path)
{
    for (size_t i = 0; i < config->section_count; i++)
        if (strings_contain(&config->sections[i].rule.path, path))
            return config->sections[i].names.items[0];
    for (const struct page_config *other = config->pages; other < page; other++)
        if (strings_contain(&other->path, path))
            return other->name;
    return NULL;
}

void page_sections_check(struct loader *loader)
{
    for (size_t i = 0; i < loader->config->page_count; i++) {
        const struct page_config *page = &loader->config->pages[i];
        for (size_t j = 0; j < page->path.count; j++) {
            const char *owner = other_owner(loader->config, page, page->path.items[j]);
            if (owner != NULL)
                loader_fail(loader, page->line,
                            "[page %s]: %s already leads to %s (choose another)", page->name,
                            page->path.items[j], owner);
        }
    }
}
