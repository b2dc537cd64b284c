/* The command line: which command it names, and whether that command takes those flags. */
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "config/suggest.h"
#include "proxy/commands/commands.h"

static const char help[] =
    "Usage: ergo-mcp-proxy [-c FILE] [--listen ADDR | --stdio] [--cache-dir DIR]\n"
    "                      [--read-ttl DURATION] [--ttl DURATION] [--no-cache]\n"
    "                      [--max-tokens N] [--format F] [--normalize MODE]\n"
    "                      [--url URL [--protocol P] | -- COMMAND ARG...]\n"
    "       ergo-mcp-proxy init --url URL [--protocol P] | -- COMMAND ARG...\n"
    "       ergo-mcp-proxy wrap [FLAG...] [--only NAME]... [--dry-run] [FILE]\n"
    "       ergo-mcp-proxy unwrap [--only NAME]... [--dry-run] [FILE]\n"
    "       ergo-mcp-proxy stats [-c FILE] [--cache-dir DIR] [--json]\n"
    "       ergo-mcp-proxy normalize ENDPOINT FILE [STATUS] [-c FILE]\n"
    "                      [--model-type M] [--max-tokens N] [--format F]\n"
    "       ergo-mcp-proxy query [--] EXPR [FILE|-]\n"
    "       ergo-mcp-proxy check [-c FILE] [--cache-dir DIR] [--connect]\n"
    "       ergo-mcp-proxy cache stats|list|purge [ENDPOINT-GLOB] [-c FILE]\n"
    "                      [--cache-dir DIR] [--json]\n"
    "       ergo-mcp-proxy cache show KEY | purge --key KEY  [the same flags]\n"
    "       ergo-mcp-proxy login|logout [-c FILE] [--url URL] [--token-file FILE]\n"
    "\n"
    "A caching proxy for one MCP server, which makes its answers cheaper for a model.\n"
    "\n"
    "  -c, --config FILE  read this configuration; flags override it\n"
    "  --listen ADDR      HOST:PORT, [V6]:PORT or unix:PATH (default 127.0.0.1:8800)\n"
    "  --stdio            serve one client on standard input and output\n"
    "  --cache-dir DIR    where answers are stored (default ~/.cache/ergo-mcp-proxy)\n"
    "  --read-ttl D       cache the tools that declare that they only read, for 30s, 5m...\n"
    "  --ttl DURATION     cache those too whose names say that they read\n"
    "  --no-cache         turn all caching off\n"
    "  --max-tokens N     cut longer answers; the model reads on or queries them (try 3800)\n"
    "  --normalize MODE   auto (default: files and documents stay exact), on, wrap or off\n"
    "  --format F         compact (default over MCP), json (default over REST) or markdown\n"
    "  --url URL          the upstream is this HTTP(S) address\n"
    "  --url-from-env     the same, from $ERGO_MCP_PROXY_URL and $ERGO_MCP_PROXY_HEADER_*\n"
    "  --protocol P       what it speaks: auto, http, sse or rest\n"
    "  --token-file FILE  where its OAuth tokens are kept\n"
    "  -- COMMAND ARG...  the upstream is this child process\n"
    "  -h, --help         print this text\n"
    "  -V, --version      print the version\n"
    "\n"
    "wrap       puts the proxy, with these flags, before each server in a client's\n"
    "           settings FILE, or lists such files; unwrap takes it out again\n"
    "stats      prints each server's calls, hits, and the time and tokens saved\n"
    "init       prints a first configuration from the server's tool list; calls no tool\n"
    "normalize  prints the envelope for a response in FILE (- is standard input)\n"
    "           that came with the HTTP status STATUS (default 200)\n"
    "query      prints what the JMESPath expression EXPR gives for the JSON in FILE\n"
    "check      validates the configuration; --connect lists each tool with its rule\n"
    "cache      shows or removes stored answers, also while the proxy runs\n"
    "login      signs in to an upstream that uses OAuth; logout forgets the tokens\n"
    "\n"
    "Exit status: 0 done, 1 failure at run time, 2 bad usage or configuration.\n"
    "\n"
    "Example: ergo-mcp-proxy --max-tokens 3800 --read-ttl 1m -- my-server\n";

/* Each command's bit in a set of commands. */
enum {
    SERVE = 1 << 0,
    INIT = 1 << 1,
    WRAP = 1 << 2,
    UNWRAP = 1 << 3,
    STATS = 1 << 4,
    NORMALIZE = 1 << 5,
    QUERY = 1 << 6,
    CHECK = 1 << 7,
    CACHE = 1 << 8,
    LOGIN = 1 << 9, /* and logout */

    GETS_SETTINGS = WRAP | STATS | NORMALIZE | CACHE | LOGIN,
};

struct command {
    const char *name;
    int (*run)(const struct arguments *arguments);
    unsigned bit;
    size_t least, most; /* operands */
    const char *operands;
};

static const struct command serve = {"serving", command_serve, SERVE};

static const struct command commands[] = {
    {"init", command_init, INIT, 0, 0, "--url URL, or the server's command after \"--\""},
    {"wrap", command_wrap, WRAP, 0, 1, "one FILE of a client's settings"},
    {"unwrap", command_unwrap, UNWRAP, 0, 1, "one FILE of a client's settings"},
    {"stats", command_stats, STATS, 0, 0, "only -c FILE, --cache-dir DIR and --json"},
    {"normalize", command_normalize, NORMALIZE, 2, 3, "ENDPOINT FILE [STATUS]"},
    {"query", command_query, QUERY, 1, 2,
     "EXPR (in quotes, or the shell splits it) and at most one FILE"},
    {"check", command_check, CHECK, 0, 0, "only -c FILE, --cache-dir DIR and --connect"},
    {"cache", command_cache, CACHE, 1, 2,
     "stats, list or purge, and at most one glob (in quotes, or the shell expands it); or show "
     "KEY"},
    {"login", command_login, LOGIN, 0, 0, "only flags, such as -c FILE or --url URL"},
    {"logout", command_logout, LOGIN, 0, 0, "only flags, such as -c FILE or --url URL"},
};

static struct arguments said;
static bool wants_help, wants_version;

static const struct flag {
    const char *name;
    unsigned commands; /* that take it */

    /* Where it goes: one of these is set. */
    const char **text;
    bool *is_on;
    struct strings *list; /* for a flag that may repeat */
} flags[] = {
    {"config", SERVE | CHECK | GETS_SETTINGS, &said.flags.file},
    {"help", .is_on = &wants_help},
    {"version", .is_on = &wants_version},
    {"listen", SERVE, &said.flags.listen},
    {"stdio", SERVE | WRAP, .is_on = &said.flags.stdio},
    {"cache-dir", SERVE | WRAP | STATS | CHECK | CACHE | LOGIN, &said.flags.cache_dir},
    {"ttl", SERVE | WRAP, &said.flags.ttl},
    {"read-ttl", SERVE | WRAP, &said.flags.read_ttl},
    {"no-cache", SERVE | WRAP, .is_on = &said.flags.no_cache},
    {"url", SERVE | INIT | LOGIN, &said.flags.url},
    {"protocol", SERVE | INIT, &said.flags.protocol},
    {"token-file", SERVE | INIT | CHECK | LOGIN, &said.flags.token_file},
    {"model-type", NORMALIZE, &said.model_type},
    {"max-tokens", SERVE | WRAP | NORMALIZE, &said.max_tokens},
    {"format", SERVE | WRAP | NORMALIZE, &said.format},
    {"normalize", SERVE | WRAP, &said.flags.normalize},
    {"connect", CHECK, .is_on = &said.connect},
    {"json", STATS | CACHE, .is_on = &said.json},
    {"key", CACHE, &said.key},
    {"url-from-env", SERVE, .is_on = &said.flags.url_from_env},
    {"only", WRAP | UNWRAP, .list = &said.only},
    {"dry-run", WRAP | UNWRAP, .is_on = &said.dry_run},
};

/* For a long option, getopt_long() returns its place in `flags` plus this, clear of every letter.
 */
enum { LONG_OPTION = 256, OPERAND = 1 };

struct parser {
    const struct command *command;
    struct strings operands;
    struct buf why;
};

PRINTF(2) static bool refuse(struct parser *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buf_vprintf(&p->why, format, args);
    va_end(args);
    return false;
}

static bool take_command(struct parser *p, const char *word)
{
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (strcmp(word, commands[i].name) == 0) {
            p->command = &commands[i];
            return true;
        }
    }
    struct suggestion suggestion = {.typed = span_of(word)};
    for (size_t i = 0; i < COUNT(commands); i++)
        suggestion_offer(&suggestion, commands[i].name);
    refuse(p, "unknown command \"%s\" (", word);
    suggestion_finish(&suggestion, &p->why);
    return refuse(p, "); an upstream's command goes after \"--\"");
}

static bool refuse_option(struct parser *p, struct span word)
{
    if (optopt >= LONG_OPTION)
        return refuse(p, "--%s takes no value", flags[optopt - LONG_OPTION].name);
    if (optopt != 0)
        return refuse(p, "unknown option -%c", optopt);
    word = span_cut(&word, '='); /* its value may be a secret */
    struct suggestion suggestion = {.typed = span_after(word, strlen("--"))};
    for (size_t i = 0; i < COUNT(flags); i++)
        suggestion_offer(&suggestion, flags[i].name);
    refuse(p, "unknown option %.*s (", SPAN_ARG(word));
    suggestion_finish(&suggestion, &p->why);
    return refuse(p, ")");
}

static void take_flag(int code)
{
    const struct flag *flag = &flags[code >= LONG_OPTION ? code - LONG_OPTION : 0];
    while (code < LONG_OPTION && flag->name[0] != tolower(code)) /* -c, -h or -V */
        flag++;
    if (flag->text != NULL)
        *flag->text = optarg;
    else if (flag->is_on != NULL)
        *flag->is_on = true;
    else
        strings_add(flag->list, xstrdup(optarg));
}

static bool is_given(const struct flag *flag)
{
    return flag->text != NULL    ? *flag->text != NULL
           : flag->is_on != NULL ? *flag->is_on
                                 : flag->list->count > 0;
}

static bool take_words(struct parser *p, int argc, char **argv)
{
    struct option options[COUNT(flags) + 1] = {0};
    for (size_t i = 0; i < COUNT(flags); i++)
        options[i] =
            (struct option){flags[i].name, flags[i].is_on != NULL ? no_argument : required_argument,
                            NULL, LONG_OPTION + (int)i};

    /* "-" keeps the words in order, and ":" leaves the messages to us. */
    for (int code; (code = getopt_long(argc, argv, "-:c:hV", options, NULL)) != -1;) {
        if (code == '?')
            return refuse_option(p, span_of(argv[optind - 1]));
        if (code == ':')
            return refuse(p, "%s needs a value", argv[optind - 1]);
        if (code != OPERAND)
            take_flag(code);
        else if (p->command != &serve)
            strings_add(&p->operands, xstrdup(optarg));
        else if (!take_command(p, optarg))
            return false;
    }
    bool takes_upstream = p->command->bit & (SERVE | INIT);
    if (takes_upstream && (optind < argc || strcmp(argv[argc - 1], "--") == 0))
        said.flags.command = argv + optind;
    for (int i = optind; !takes_upstream && i < argc; i++)
        strings_add(&p->operands, xstrdup(argv[i]));
    return true;
}

/* Why these flags cannot go together, or NULL. */
static const char *conflict_in(const struct config_flags *given)
{
    if (given->listen != NULL && given->stdio)
        return "--listen and --stdio cannot go together";
    if (given->url != NULL && given->url_from_env)
        return "--url and --url-from-env cannot go together";
    if (given->ttl != NULL && given->no_cache)
        return "--ttl and --no-cache cannot go together";
    if (given->read_ttl != NULL && given->no_cache)
        return "--read-ttl and --no-cache cannot go together";
    if (given->command == NULL)
        return NULL;
    if (span_of(given->command[0]).n == 0)
        return "the upstream's command is missing after \"--\"";
    if (given->url != NULL || given->url_from_env)
        return "--url and a command cannot go together: there is one upstream";
    return given->protocol != NULL ? "--protocol goes with --url, not with a command" : NULL;
}

static bool check_usage(struct parser *p)
{
    const struct command *command = p->command;
    for (const struct flag *flag = flags; flag < flags + COUNT(flags); flag++)
        if (is_given(flag) && !(flag->commands & command->bit))
            return refuse(p, "--%s is not an option for %s", flag->name, command->name);
    if (p->operands.count < command->least || p->operands.count > command->most)
        return refuse(p, "%s takes %s", command->name, command->operands);
    const char *conflict = conflict_in(&said.flags);
    return conflict == NULL || refuse(p, "%s", conflict);
}

static int run(const struct command *command, const struct strings *operands)
{
    said.operands = operands->items;
    said.operand_count = operands->count;
    said.flags.secrets_are_optional = command != &serve;
    if (command->bit != NORMALIZE) { /* that takes them as a call's options, not as a rule */
        said.flags.format = said.format;
        said.flags.max_tokens = said.max_tokens;
    }
    if (!(command->bit & GETS_SETTINGS))
        return command->run(&said);

    struct buf mistakes = {0};
    struct settings *settings = settings_load(&said.flags, &mistakes);
    fputs(buf_string(&mistakes), stderr);
    buf_free(&mistakes);
    said.settings = settings;
    int status = settings != NULL ? command->run(&said) : EXIT_USAGE;
    settings_unref(settings);
    return status;
}

static bool has_reader_left(void)
{
    struct pollfd output = {STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP));
}

/* Output that never arrived, as on a full disk, must not pass for success. A reader such as `head`
 * that has seen enough is no failure. */
static int finish_output(int status)
{
    bool is_flushed = fflush(stdout) == 0;
    if ((is_flushed && !ferror(stdout)) || has_reader_left())
        return status;
    if (is_flushed) /* an earlier write failed, and errno has changed since */
        warnx("cannot write to standard output");
    else
        warn("cannot write to standard output");
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (sodium_init() < 0)
        errx(EXIT_FAILURE, "cannot start libsodium");

    /* A reader that left, or a limit on a file's size, is then a failed write like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct parser p = {&serve};
    int status = EXIT_SUCCESS;
    if (!take_words(&p, argc, argv) || (!wants_help && !wants_version && !check_usage(&p))) {
        warnx("%s\nTry \"ergo-mcp-proxy --help\".", buf_string(&p.why));
        status = EXIT_USAGE;
    } else if (wants_help || wants_version) {
        fputs(wants_help ? help : "ergo-mcp-proxy " PROJECT_VERSION "\n", stdout);
    } else {
        status = run(p.command, &p.operands);
    }
    strings_free(&p.operands);
    strings_free(&said.only);
    buf_free(&p.why);
    return finish_output(status);
}
