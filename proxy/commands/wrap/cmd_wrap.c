/* `wrap` and `unwrap`: their flags, the choice of servers, and the report on each. */
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "proxy/commands/commands.h"
#include "proxy/commands/wrap/client_settings.h"
#include "proxy/commands/wrap/settings_file.h"
#include "proxy/core/policy/settings.h"

struct job {
    const struct arguments *arguments;
    bool is_wrap;
    struct wrapper wrapper;
    bool fits_one_server; /* the -c file has keys that no two servers may share */
    const char *path;
    struct buf text;
};

/* The flags */

static void add_flag(struct strings *flags, const char *name, const char *value)
{
    if (value != NULL) {
        strings_add(flags, xstrdup(name));
        strings_add(flags, xstrdup(value));
    }
}

/* The client starts the proxy in a directory of its own choice. */
static void add_path_flag(struct strings *flags, const char *name, const char *path)
{
    bool is_relative = path != NULL && path[0] != '/' && !span_starts(span_of(path), "~/");
    char *here = is_relative ? getcwd(NULL, 0) : NULL;
    char *absolute = here != NULL ? xformat("%s/%s", here, path) : NULL;
    add_flag(flags, name, absolute != NULL ? absolute : path);
    free(absolute);
    free(here);
}

/* A flag that the proxy would refuse is refused now, while somebody is there to read why. */
static bool take_flags(struct job *job)
{
    const struct config_flags *given = &job->arguments->flags;
    struct buf errors = {0};
    struct settings *settings = settings_load(given, &errors);
    log_lines(LEVEL_ERROR, buf_span(&errors));
    buf_free(&errors);
    if (settings == NULL)
        return false;
    const struct config *config = settings->config;
    job->fits_one_server = config->cache.name_space != NULL || config->upstream.header.count > 0 ||
                           config->upstream.url != NULL || config->upstream.command.count > 0;
    settings_unref(settings);

    struct strings *flags = &job->wrapper.flags;
    add_path_flag(flags, "-c", given->file);
    add_path_flag(flags, "--cache-dir", given->cache_dir);
    add_flag(flags, "--max-tokens", given->max_tokens);
    add_flag(flags, "--read-ttl", given->read_ttl);
    add_flag(flags, "--ttl", given->ttl);
    add_flag(flags, "--normalize", given->normalize);
    add_flag(flags, "--format", given->format);
    if (given->no_cache)
        strings_add(flags, xstrdup("--no-cache"));
    return true;
}

/* Other formats */

static bool is_toml(const char *path, struct span text)
{
    struct span name = span_of(strrchr(path, '.'));
    return span_is_nocase(name, ".toml") || span_contains(text, "\n[mcp_servers") ||
           span_starts(span_skip_bom(text), "[mcp_servers");
}

static bool is_yaml(const char *path)
{
    struct span name = span_of(strrchr(path, '.'));
    return span_is_nocase(name, ".yaml") || span_is_nocase(name, ".yml");
}

static int say_what_to_type(const struct job *job, const char *why)
{
    struct buf proxy = {0}, flags = {0};
    js_quote(&proxy, span_of(job->wrapper.proxy));
    wrapper_write_flags(&flags, &job->wrapper);
    warnx("%s is left as it was: %s.", job->path, why);
    if (job->is_wrap)
        printf(
            "To wrap a server by hand, move its command to the start of its arguments, after "
            "these:\n\n  command = %s\n  args = [%s, \"--\", \"OLD-COMMAND\", \"OLD-ARG\", ...]\n",
            buf_string(&proxy), buf_string(&flags));
    else
        puts("To unwrap a server by hand, make the argument after \"--\" its command, and keep "
             "only the\narguments that follow that one.");
    buf_free(&proxy);
    buf_free(&flags);
    return EXIT_FAILURE;
}

/* The servers */

static void print_line(const char *prefix, struct span text, const char *suffix)
{
    struct buf line = {0};
    log_escape(&line, text);
    printf("%s%s%s", prefix, buf_string(&line), suffix);
    buf_free(&line);
}

static void print_name(const struct server_entry *entry)
{
    struct buf scratch = {0};
    print_line("", js_text(entry->name, &scratch), "");
    if (entry->project.p != NULL)
        print_line(" in ", js_text(entry->project, &scratch), "");
    buf_free(&scratch);
}

static void print_entry(const char *sign, struct span entry)
{
    struct buf text = {0};
    server_entry_describe(&text, entry);
    print_line(sign, buf_span(&text), "\n");
    buf_free(&text);
}

static bool is_chosen(const struct job *job, const struct server_entry *entry)
{
    const struct strings *only = job->arguments->only;
    return only->count == 0 ||
           js_is_among(entry->name, (const char *const *)only->items, only->count);
}

static bool check_choice(const struct job *job, const struct server_entries *list)
{
    const struct strings *only = job->arguments->only;
    for (size_t i = 0; i < only->count; i++) {
        bool exists = false;
        struct buf names = {0};
        for (size_t j = 0; j < list->count; j++) {
            exists |= js_is(list->items[j].name, only->items[i]);
            buf_add_string(&names, j > 0 ? ", " : "");
            log_escape(&names, list->items[j].name);
        }
        if (!exists)
            warnx("%s has no server \"%s\" (it has %s)", job->path, only->items[i],
                  names.n > 0 ? buf_string(&names) : "none");
        buf_free(&names);
        if (!exists)
            return false;
    }
    size_t chosen = 0;
    for (size_t i = 0; i < list->count; i++)
        chosen += is_chosen(job, &list->items[i]);
    if (job->fits_one_server && chosen > 1)
        warnx("%s is for one server, since it has a command, url, header or namespace: name that "
              "server with --only",
              job->arguments->flags.file);
    return !job->fits_one_server || chosen <= 1;
}

/* Gemini CLI offers its model only the tools that an entry includes, if it has such a list. */
static bool hides_our_tools(struct span entry)
{
    struct span tools = js_get(entry, "includeTools");
    return js_type(tools) == JS_ARRAY && !span_contains(tools, "\"proxy_read_more\"");
}

/* `reasons` says why each entry was left alone, or is NULL where it was changed. */
static void report(const struct job *job, const struct server_entries *before,
                   const struct server_entries *after, const char *const *reasons)
{
    bool is_dry = job->arguments->dry_run;
    for (size_t i = 0; i < before->count; i++) {
        const struct server_entry *entry = &before->items[i];
        if (!is_chosen(job, entry))
            continue;
        print_name(entry);
        if (reasons[i] != NULL) {
            printf(": left alone: %s\n", reasons[i]);
            continue;
        }
        bool had_flags = job->is_wrap && server_entry_is_wrapped(entry->value, &job->wrapper);
        printf(": %s%s\n", is_dry ? "would be " : "",
               had_flags      ? "given the new flags"
               : job->is_wrap ? "wrapped"
                              : "unwrapped");
        if (is_dry || had_flags) { /* the old flags may have been typed by hand */
            print_entry("  - ", entry->value);
            print_entry("  + ", after->items[i].value);
        }
        if (job->is_wrap && hides_our_tools(entry->value))
            puts("  Add \"proxy_read_more\" and \"proxy_query\" to its \"includeTools\", or the "
                 "model cannot read the rest of a cut answer.");
    }
}

static int change_servers(const struct job *job, struct jsonc *doc,
                          const struct server_entries *list)
{
    const char **reasons = xcalloc(list->count + 1, sizeof *reasons);
    for (size_t i = 0; i < list->count; i++)
        if (is_chosen(job, &list->items[i]))
            reasons[i] = (job->is_wrap ? server_entry_wrap : server_entry_unwrap)(
                doc, list->items[i].value, &job->wrapper);

    struct buf text = {0}, why = {0};
    struct jsonc changed;
    jsonc_write(doc, &text);
    bool is_valid = jsonc_read(&changed, buf_span(&text), &why);
    struct server_entries after = client_settings_servers(changed.root);
    bool is_saved = doc->edit_count > 0 && !job->arguments->dry_run;
    if (!is_valid)
        warnx("%s:%s after the change, so it is left as it was", job->path, buf_string(&why));
    bool is_done =
        is_valid && (!is_saved || settings_file_replace(job->path, doc->text, buf_span(&text)));
    if (is_done) {
        report(job, list, &after, reasons);
        printf(is_saved ? "Saved %s. Restart the client for it to take effect.\n"
                        : "%s is unchanged.\n",
               job->path);
    }
    free(after.items);
    jsonc_free(&changed);
    buf_free(&why);
    buf_free(&text);
    free(reasons);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int change_file(struct job *job)
{
    if (!settings_file_read(&job->text, job->path))
        return EXIT_FAILURE;
    struct jsonc doc;
    struct buf why = {0};
    bool is_json = jsonc_read(&doc, buf_span(&job->text), &why);
    struct server_entries list = client_settings_servers(doc.root);
    int status = EXIT_FAILURE;
    if (!is_json && (is_toml(job->path, doc.text) || is_yaml(job->path)))
        status = say_what_to_type(job, is_yaml(job->path) ? "it is YAML, and only JSON is edited"
                                                          : "it is TOML, and only JSON is edited");
    else if (!is_json)
        warnx("%s:%s. The file is left as it was.", job->path, buf_string(&why));
    else if (!list.has_section)
        status = say_what_to_type(job, "it has no \"mcpServers\" or \"servers\"");
    else
        status = check_choice(job, &list) ? change_servers(job, &doc, &list) : EXIT_USAGE;
    free(list.items);
    buf_free(&why);
    jsonc_free(&doc);
    return status;
}

/* Listing the files */

static void print_file(const void *context, const char *client, const char *path)
{
    const struct job *job = context;
    struct buf text = {0}, why = {0};
    struct jsonc doc;
    bool is_read = settings_file_read(&text, path),
         is_json = jsonc_read(&doc, buf_span(&text), &why);
    struct server_entries list = client_settings_servers(doc.root);
    size_t wrapped = 0;
    for (size_t i = 0; i < list.count; i++)
        wrapped += server_entry_is_wrapped(list.items[i].value, &job->wrapper);
    printf("%-15s", client);
    print_line("", span_of(path), "  ");
    if (!is_read)
        puts("(cannot be read)");
    else if (is_json)
        printf("(%zu server%s, %zu wrapped)\n", list.count, list.count == 1 ? "" : "s", wrapped);
    else if (is_toml(path, doc.text))
        puts("(TOML, to edit by hand)");
    else
        printf("(line %s)\n", buf_string(&why));
    free(list.items);
    jsonc_free(&doc);
    buf_free(&why);
    buf_free(&text);
}

static int list_files(const struct job *job)
{
    size_t count = settings_files_find(print_file, job);
    printf("%s: ergo-mcp-proxy %s FILE\n",
           count > 0 ? "Nothing was changed. Name one of them"
                     : "Found no client's settings for this user or directory. Name the file",
           job->is_wrap ? "wrap [FLAG...]" : "unwrap");
    return EXIT_SUCCESS;
}

static int run(const struct arguments *arguments, bool is_wrap)
{
    /* A client that a desktop starts has another PATH than the shell, so the path is absolute. */
    char *proxy = realpath("/proc/self/exe", NULL);
    if (proxy == NULL)
        err(EXIT_FAILURE, "cannot find this program's own path");
    struct job job = {arguments, is_wrap, {.proxy = proxy}};
    job.path = arguments->operand_count > 0 ? arguments->operands[0] : NULL;
    int status = EXIT_USAGE;
    if (!is_wrap || take_flags(&job))
        status = job.path != NULL ? change_file(&job) : list_files(&job);
    buf_free(&job.text);
    strings_free(&job.wrapper.flags);
    free(proxy);
    return status;
}

int command_wrap(const struct arguments *arguments)
{
    return run(arguments, true);
}

int command_unwrap(const struct arguments *arguments)
{
    return run(arguments, false);
}
