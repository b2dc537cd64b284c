/* `wrap` and `unwrap`: their flags, the choice of servers, and the report on each. */
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "proxy/commands/commands.h"
#include "proxy/commands/wrap/client_settings.h"
#include "proxy/commands/wrap/settings_file.h"

struct job {
    const struct arguments *arguments;
    bool is_wrap;
    struct wrapper wrapper;
    const char *path;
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

/* They have been loaded, so one that the proxy would refuse was refused while somebody could read
 * why. */
static void take_flags(struct strings *flags, const struct config_flags *given)
{
    add_path_flag(flags, "-c", given->file);
    add_path_flag(flags, "--cache-dir", given->cache_dir);
    add_flag(flags, "--max-tokens", given->max_tokens);
    add_flag(flags, "--read-ttl", given->read_ttl);
    add_flag(flags, "--ttl", given->ttl);
    add_flag(flags, "--normalize", given->normalize);
    add_flag(flags, "--format", given->format);
    if (given->no_cache)
        strings_add(flags, xstrdup("--no-cache"));
}

/* Whether the -c file has keys that no two servers may share. */
static bool fits_one_server(const struct config *config)
{
    return config->cache.name_space != NULL || config->upstream.header.count > 0 ||
           config->upstream.url != NULL || config->upstream.command.count > 0;
}

/* Other formats */

/* For a file that is not JSON: the name of its format, or NULL if it is meant to be JSON. */
static const char *other_format(const char *path, struct span text)
{
    struct span suffix = span_of(strrchr(path, '.'));
    if (span_is_nocase(suffix, ".yaml") || span_is_nocase(suffix, ".yml"))
        return "YAML";
    bool is_toml = span_is_nocase(suffix, ".toml") || span_contains(text, "\n[mcp_servers") ||
                   span_starts(span_skip_bom(text), "[mcp_servers");
    return is_toml ? "TOML" : NULL;
}

static void say_what_to_type(const struct job *job)
{
    struct buf proxy = {0}, flags = {0};
    js_quote(&proxy, span_of(job->wrapper.proxy));
    wrapper_write_flags(&flags, &job->wrapper);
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
    const struct strings *only = &job->arguments->only;
    return only->count == 0 ||
           js_is_among(entry->name, (const char *const *)only->items, only->count);
}

static bool check_choice(const struct job *job, const struct client_settings *list)
{
    const struct strings *only = &job->arguments->only;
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
    bool is_mixed_up =
        job->is_wrap && chosen > 1 && fits_one_server(job->arguments->settings->config);
    if (is_mixed_up)
        warnx("%s is for one server, since it has a command, url, header or namespace: name that "
              "server with --only",
              job->arguments->flags.file);
    return !is_mixed_up;
}

/* Gemini CLI offers its model only the tools that an entry includes, if it has such a list. */
static bool hides_our_tools(struct span entry)
{
    struct span tools = js_get(entry, "includeTools");
    return js_type(tools) == JS_ARRAY && !span_contains(tools, "\"proxy_read_more\"");
}

/* `reasons` says why each entry was left alone, or is NULL where it was changed. */
static void report(const struct job *job, const struct client_settings *before,
                   const struct client_settings *after, const char *const *reasons)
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

static bool change_servers(const struct job *job, struct client_settings *file)
{
    const char **reasons = xcalloc(file->count + 1, sizeof *reasons);
    for (size_t i = 0; i < file->count; i++)
        if (is_chosen(job, &file->items[i]))
            reasons[i] = (job->is_wrap ? server_entry_wrap : server_entry_unwrap)(
                &file->doc, file->items[i].value, &job->wrapper);

    struct buf text = {0};
    struct client_settings after;
    jsonc_write(&file->doc, &text);
    bool is_valid = client_settings_parse(&after, buf_span(&text));
    bool is_saved = file->doc.edit_count > 0 && !job->arguments->dry_run;
    if (!is_valid)
        warnx("%s:%s after the change, so it is left as it was", job->path,
              buf_string(&after.mistake));
    bool is_done = is_valid &&
                   (!is_saved || settings_file_replace(job->path, file->doc.text, buf_span(&text)));
    if (is_done) {
        report(job, file, &after, reasons);
        printf(is_saved ? "Saved %s. Restart the client for it to take effect.\n"
                        : "%s is unchanged.\n",
               job->path);
    }
    client_settings_free(&after);
    buf_free(&text);
    free(reasons);
    return is_done;
}

static int change_file(const struct job *job, struct span text)
{
    struct client_settings file;
    bool is_json = client_settings_parse(&file, text);
    const char *format = is_json ? NULL : other_format(job->path, text);
    int status = EXIT_FAILURE;
    if (format != NULL) {
        warnx("%s is left as it was: it is %s, and only JSON is edited.", job->path, format);
        say_what_to_type(job);
    } else if (!is_json) {
        warnx("%s:%s. The file is left as it was.", job->path, buf_string(&file.mistake));
    } else if (!file.has_section) {
        warnx("%s is left as it was: it has no \"mcpServers\" or \"servers\".", job->path);
        say_what_to_type(job);
    } else if (!check_choice(job, &file)) {
        status = EXIT_USAGE;
    } else if (change_servers(job, &file)) {
        status = EXIT_SUCCESS;
    }
    client_settings_free(&file);
    return status;
}

/* Listing the files */

static void print_file(const void *context, const char *client, const char *path)
{
    const struct job *job = context;
    struct buf text = {0};
    struct client_settings file;
    bool is_read = settings_file_read(&text, path);
    bool is_json = client_settings_parse(&file, buf_span(&text));
    const char *format = other_format(path, buf_span(&text));
    size_t wrapped = 0;
    for (size_t i = 0; i < file.count; i++)
        wrapped += server_entry_is_wrapped(file.items[i].value, &job->wrapper);
    printf("%-15s", client);
    print_line("", span_of(path), "  ");
    if (!is_read)
        puts("(cannot be read)");
    else if (is_json)
        printf("(%zu server%s, %zu wrapped)\n", file.count, file.count == 1 ? "" : "s", wrapped);
    else if (format != NULL)
        printf("(%s, to edit by hand)\n", format);
    else
        printf("(line %s)\n", buf_string(&file.mistake));
    client_settings_free(&file);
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
    struct job job = {arguments, is_wrap, {proxy, .is_named = arguments->only.count > 0}};
    job.path = arguments->operand_count > 0 ? arguments->operands[0] : NULL;
    take_flags(&job.wrapper.flags, &arguments->flags);
    struct buf text = {0};
    int status = EXIT_FAILURE;
    if (job.path == NULL)
        status = list_files(&job);
    else if (settings_file_read(&text, job.path))
        status = change_file(&job, buf_span(&text));
    buf_free(&text);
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
