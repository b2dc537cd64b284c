/* `init`: prints a first configuration for an upstream, from its tool list alone. */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "config/quote.h"
#include "config/value.h"
#include "proxy/commands/commands.h"
#include "proxy/commands/first_config.h"
#include "proxy/commands/probe.h"

static const char opening[] =
    "# Written by `ergo-mcp-proxy init` from the server's tool list. No tool was called, so\n"
    "# lifetimes are guesses. Look at each tool that is marked DECIDE.\n"
    "# Check it:  ergo-mcp-proxy check -c FILE --connect\n"
    "# Run it:    ergo-mcp-proxy -c FILE\n"
    "\n[server]\n"
    "listen = 127.0.0.1:8800\n"
    "# To listen on anything but loopback, the proxy needs a key.\n"
    "#api_key_file = api-key\n"
    "\n[upstream]\n"
    "# Write ${NAME} in place of a secret, to read it from the environment.\n";

static bool is_one_line(const char *what, const char *text)
{
    if (!has_control(span_of(text)))
        return true;
    warnx("%s holds a line break or another control character, which a configuration file cannot",
          what);
    return false;
}

static bool add_key(struct buf *out, const char *key, const char *value)
{
    buf_printf(out, "%s = ", key);
    quote_value(out, value);
    buf_add_char(out, '\n');
    return is_one_line(key, value);
}

static bool add_command(struct buf *out, char *const *words, const char *directory)
{
    buf_add_string(out, "command =");
    for (char *const *word = words; *word != NULL; word++) {
        if (!is_one_line("the command (put it in a script)", *word))
            return false;
        buf_add_char(out, ' ');
        quote_word(out, *word);
    }
    buf_add_string(out, "\n# It inherits the proxy's environment. To add to that:\n"
                        "#env = NAME=VALUE\n"
                        "# Where `init` ran, since the command may have paths that start there.\n");
    return add_key(out, "directory", directory);
}

static bool add_url(struct buf *out, const struct config_flags *flags, const char *directory)
{
    bool good = add_key(out, "url", flags->url) &&
                (flags->protocol == NULL || add_key(out, "protocol", flags->protocol));
    if (good && flags->token_file != NULL) {
        /* In the file, a relative path would start at the file's own directory. */
        bool is_relative =
            flags->token_file[0] != '/' && !span_starts(span_of(flags->token_file), "~/");
        char *path = is_relative ? xformat("%s/%s", directory, flags->token_file)
                                 : xstrdup(flags->token_file);
        buf_add_string(out, "\n[oauth]\n");
        good = add_key(out, "token_file", path);
        free(path);
    }
    return good;
}

static int add_upstream(struct buf *out, const struct config_flags *flags)
{
    char *directory = getcwd(NULL, 0);
    if (directory == NULL) {
        warn("cannot find the working directory");
        return EXIT_FAILURE;
    }
    bool good = flags->url != NULL ? add_url(out, flags, directory)
                                   : add_command(out, flags->command, directory);
    free(directory);
    return good ? EXIT_SUCCESS : EXIT_USAGE;
}

static int print_config(const struct core *core, void *context)
{
    struct buf *text = context;
    size_t counts[TOOL_KINDS];
    first_config_write(text, &core->registry, counts);
    fputs(buf_string(text), stdout);
    fprintf(stderr, "Tools that read: %zu. That write: %zu. Left for you to decide: %zu.\n",
            counts[TOOL_READS], counts[TOOL_WRITES], counts[TOOL_DOUBTFUL]);
    return EXIT_SUCCESS;
}

static int init(const struct config_flags *flags)
{
    struct buf mistakes = {0}, text = {0};
    struct settings *settings = settings_load(flags, &mistakes);
    fputs(buf_string(&mistakes), stderr);
    buf_add_string(&text, opening);
    int status = settings != NULL ? add_upstream(&text, flags) : EXIT_USAGE;
    if (status == EXIT_SUCCESS)
        status = probe_run(settings, print_config, &text);
    settings_unref(settings);
    buf_free(&mistakes);
    buf_free(&text);
    return status;
}

int command_init(const struct arguments *arguments)
{
    if (arguments->flags.command == NULL && arguments->flags.url == NULL) {
        warnx("init needs the server: give -- COMMAND ARG... or --url URL");
        return EXIT_USAGE;
    }
    signal(SIGPIPE, SIG_IGN);
    log_set_level(LEVEL_WARNING);
    return probe_with_empty_cache(arguments->flags, init);
}
