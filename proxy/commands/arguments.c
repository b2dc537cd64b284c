#include "proxy/commands/arguments.h"

#include <getopt.h>
#include <stdio.h>

#include "config/suggest.h"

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

/* A flag's place in `options`, and its bit in a set of flags. */
enum flag {
    FLAG_CONFIG,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_LISTEN,
    FLAG_STDIO,
    FLAG_CACHE_DIR,
    FLAG_TTL,
    FLAG_READ_TTL,
    FLAG_NO_CACHE,
    FLAG_URL,
    FLAG_PROTOCOL,
    FLAG_TOKEN_FILE,
    FLAG_MODEL_TYPE,
    FLAG_MAX_TOKENS,
    FLAG_FORMAT,
    FLAG_NORMALIZE,
    FLAG_CONNECT,
    FLAG_JSON,
    FLAG_KEY,
    FLAG_URL_FROM_ENV,
    FLAG_ONLY,
    FLAG_DRY_RUN,
    FLAG_COUNT,
};

#define BIT(name) (1U << FLAG_##name)

/* getopt_long() returns this plus the flag, clear of every letter. */
enum { LONG_OPTION = 256, OPERAND = 1 };
#define OPTION(flag, name, value) [flag] = {name, value, NULL, LONG_OPTION + (flag)}

static const struct option options[FLAG_COUNT + 1] = {
    OPTION(FLAG_CONFIG, "config", required_argument),
    OPTION(FLAG_HELP, "help", no_argument),
    OPTION(FLAG_VERSION, "version", no_argument),
    OPTION(FLAG_LISTEN, "listen", required_argument),
    OPTION(FLAG_STDIO, "stdio", no_argument),
    OPTION(FLAG_CACHE_DIR, "cache-dir", required_argument),
    OPTION(FLAG_READ_TTL, "read-ttl", required_argument),
    OPTION(FLAG_TTL, "ttl", required_argument),
    OPTION(FLAG_NO_CACHE, "no-cache", no_argument),
    OPTION(FLAG_URL, "url", required_argument),
    OPTION(FLAG_PROTOCOL, "protocol", required_argument),
    OPTION(FLAG_TOKEN_FILE, "token-file", required_argument),
    OPTION(FLAG_MODEL_TYPE, "model-type", required_argument),
    OPTION(FLAG_MAX_TOKENS, "max-tokens", required_argument),
    OPTION(FLAG_NORMALIZE, "normalize", required_argument),
    OPTION(FLAG_FORMAT, "format", required_argument),
    OPTION(FLAG_CONNECT, "connect", no_argument),
    OPTION(FLAG_JSON, "json", no_argument),
    OPTION(FLAG_KEY, "key", required_argument),
    OPTION(FLAG_URL_FROM_ENV, "url-from-env", no_argument),
    OPTION(FLAG_ONLY, "only", required_argument),
    OPTION(FLAG_DRY_RUN, "dry-run", no_argument),
};

struct command {
    const char *name;
    int (*run)(const struct arguments *arguments);
    unsigned flags;
    size_t least, most; /* operands */
    const char *operands;
};

static const struct command serve = {"serving", command_serve,
                                     BIT(URL_FROM_ENV) | BIT(CONFIG) | BIT(LISTEN) | BIT(STDIO) |
                                         BIT(CACHE_DIR) | BIT(TTL) | BIT(READ_TTL) | BIT(FORMAT) |
                                         BIT(MAX_TOKENS) | BIT(NORMALIZE) | BIT(NO_CACHE) |
                                         BIT(URL) | BIT(PROTOCOL) | BIT(TOKEN_FILE)};

static const struct command commands[] = {
    {"init", command_init, BIT(URL) | BIT(PROTOCOL) | BIT(TOKEN_FILE), 0, 0,
     "--url URL, or the server's command after \"--\""},
    {"wrap", command_wrap,
     BIT(CONFIG) | BIT(STDIO) | BIT(CACHE_DIR) | BIT(TTL) | BIT(READ_TTL) | BIT(NO_CACHE) |
         BIT(MAX_TOKENS) | BIT(FORMAT) | BIT(NORMALIZE) | BIT(ONLY) | BIT(DRY_RUN),
     0, 1, "one FILE of a client's settings"},
    {"unwrap", command_unwrap, BIT(ONLY) | BIT(DRY_RUN), 0, 1, "one FILE of a client's settings"},
    {"stats", command_stats, BIT(CONFIG) | BIT(CACHE_DIR) | BIT(JSON), 0, 0,
     "only -c FILE, --cache-dir DIR and --json"},
    {"normalize", command_normalize, BIT(CONFIG) | BIT(MODEL_TYPE) | BIT(MAX_TOKENS) | BIT(FORMAT),
     2, 3, "ENDPOINT FILE [STATUS]"},
    {"query", command_query, 0, 1, 2,
     "EXPR (in quotes, or the shell splits it) and at most one FILE"},
    {"check", command_check, BIT(CONFIG) | BIT(TOKEN_FILE) | BIT(CACHE_DIR) | BIT(CONNECT), 0, 0,
     "only -c FILE, --cache-dir DIR and --connect"},
    {"cache", command_cache, BIT(CONFIG) | BIT(CACHE_DIR) | BIT(JSON) | BIT(KEY), 1, 2,
     "stats, list or purge, and at most one glob (in quotes, or the shell expands it); or show "
     "KEY"},
    {"login", command_login, BIT(CONFIG) | BIT(URL) | BIT(TOKEN_FILE) | BIT(CACHE_DIR), 0, 0,
     "only flags, such as -c FILE or --url URL"},
    {"logout", command_logout, BIT(CONFIG) | BIT(URL) | BIT(TOKEN_FILE) | BIT(CACHE_DIR), 0, 0,
     "only flags, such as -c FILE or --url URL"},
};

struct parser {
    const struct command *command;
    const char *values[FLAG_COUNT]; /* NULL if not given; "" for a flag that takes none */
    struct strings *operands, *only;
    char *const *upstream; /* the words after "--", for serving and init */
    struct buf *why;
};

PRINTF(2) static bool refuse(struct parser *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buf_vprintf(p->why, format, args);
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
    suggestion_finish(&suggestion, p->why);
    return refuse(p, "); an upstream's command goes after \"--\"");
}

static bool refuse_option(struct parser *p, struct span word)
{
    if (optopt >= LONG_OPTION)
        return refuse(p, "--%s takes no value", options[optopt - LONG_OPTION].name);
    if (optopt != 0)
        return refuse(p, "unknown option -%c", optopt);
    word = span_cut(&word, '='); /* its value may be a secret */
    struct suggestion suggestion = {.typed = span_after(word, strlen("--"))};
    for (size_t i = 0; i < FLAG_COUNT; i++)
        suggestion_offer(&suggestion, options[i].name);
    refuse(p, "unknown option %.*s (", SPAN_ARG(word));
    suggestion_finish(&suggestion, p->why);
    return refuse(p, ")");
}

static enum flag flag_of(int code)
{
    if (code >= LONG_OPTION)
        return (enum flag)(code - LONG_OPTION);
    return code == 'c' ? FLAG_CONFIG : code == 'h' ? FLAG_HELP : FLAG_VERSION;
}

static bool take_words(struct parser *p, int argc, char **argv)
{
    /* "-" keeps the words in order, and ":" leaves the messages to us. */
    for (int code; (code = getopt_long(argc, argv, "-:c:hV", options, NULL)) != -1;) {
        if (code == '?')
            return refuse_option(p, span_of(argv[optind - 1]));
        if (code == ':')
            return refuse(p, "%s needs a value", argv[optind - 1]);
        const char *value = optarg != NULL ? optarg : "";
        if (code == LONG_OPTION + FLAG_ONLY) /* the one flag that may repeat */
            strings_add(p->only, xstrdup(value));
        if (code != OPERAND)
            p->values[flag_of(code)] = value;
        else if (p->command != &serve)
            strings_add(p->operands, xstrdup(value));
        else if (!take_command(p, value))
            return false;
    }
    bool takes_upstream = p->command == &serve || p->command->run == command_init;
    if (takes_upstream && (optind < argc || strcmp(argv[argc - 1], "--") == 0))
        p->upstream = argv + optind;
    for (int i = optind; !takes_upstream && i < argc; i++)
        strings_add(p->operands, xstrdup(argv[i]));
    return true;
}

static bool check_exclusive(struct parser *p, enum flag a, enum flag b)
{
    if (p->values[a] != NULL && p->values[b] != NULL)
        return refuse(p, "--%s and --%s cannot go together", options[a].name, options[b].name);
    return true;
}

static bool check_upstream(struct parser *p)
{
    if (p->upstream == NULL)
        return true;
    if (p->upstream[0] == NULL || p->upstream[0][0] == '\0')
        return refuse(p, "the upstream's command is missing after \"--\"");
    if (p->values[FLAG_URL] != NULL || p->values[FLAG_URL_FROM_ENV] != NULL)
        return refuse(p, "--url and a command cannot go together: there is one upstream");
    if (p->values[FLAG_PROTOCOL] != NULL)
        return refuse(p, "--protocol goes with --url, not with a command");
    return true;
}

static bool check_usage(struct parser *p)
{
    const struct command *command = p->command;
    for (unsigned flag = 0; flag < FLAG_COUNT; flag++)
        if (p->values[flag] != NULL && !(command->flags & (1U << flag)))
            return refuse(p, "--%s is not an option for %s", options[flag].name, command->name);
    if (p->operands->count < command->least || p->operands->count > command->most)
        return refuse(p, "%s takes %s", command->name, command->operands);
    return check_exclusive(p, FLAG_LISTEN, FLAG_STDIO) &&
           check_exclusive(p, FLAG_URL, FLAG_URL_FROM_ENV) &&
           check_exclusive(p, FLAG_TTL, FLAG_NO_CACHE) &&
           check_exclusive(p, FLAG_READ_TTL, FLAG_NO_CACHE) && check_upstream(p);
}

static struct arguments arguments_of(const struct parser *p)
{
    bool is_rule = p->command->run != command_normalize; /* that takes them as a call's options */
    return (struct arguments){
        .flags.file = p->values[FLAG_CONFIG],
        .flags.listen = p->values[FLAG_LISTEN],
        .flags.cache_dir = p->values[FLAG_CACHE_DIR],
        .flags.read_ttl = p->values[FLAG_READ_TTL],
        .flags.token_file = p->values[FLAG_TOKEN_FILE],
        .flags.ttl = p->values[FLAG_TTL],
        .flags.format = is_rule ? p->values[FLAG_FORMAT] : NULL,
        .flags.max_tokens = is_rule ? p->values[FLAG_MAX_TOKENS] : NULL,
        .flags.normalize = p->values[FLAG_NORMALIZE],
        .flags.url = p->values[FLAG_URL],
        .flags.protocol = p->values[FLAG_PROTOCOL],
        .flags.command = p->upstream,
        .flags.no_cache = p->values[FLAG_NO_CACHE] != NULL,
        .flags.stdio = p->values[FLAG_STDIO] != NULL,
        .flags.secrets_are_optional = p->command != &serve,
        .flags.url_from_env = p->values[FLAG_URL_FROM_ENV] != NULL,
        .dry_run = p->values[FLAG_DRY_RUN] != NULL,
        .only = p->only,
        .connect = p->values[FLAG_CONNECT] != NULL,
        .json = p->values[FLAG_JSON] != NULL,
        .model_type = p->values[FLAG_MODEL_TYPE],
        .max_tokens = p->values[FLAG_MAX_TOKENS],
        .format = p->values[FLAG_FORMAT],
        .key = p->values[FLAG_KEY],
        .operands = p->operands->items,
        .operand_count = p->operands->count,
    };
}

static int print_help(const struct arguments *arguments)
{
    (void)arguments;
    fputs(help, stdout);
    return EXIT_SUCCESS;
}

static int print_version(const struct arguments *arguments)
{
    (void)arguments;
    puts("ergo-mcp-proxy " PROJECT_VERSION);
    return EXIT_SUCCESS;
}

bool invocation_parse(struct invocation *out, int argc, char **argv, struct buf *why)
{
    *out = (struct invocation){0};
    struct parser p = {
        .command = &serve, .operands = &out->operands, .only = &out->only, .why = why};
    if (!take_words(&p, argc, argv))
        return false;
    out->arguments = arguments_of(&p);
    if (p.values[FLAG_HELP] != NULL)
        out->run = print_help;
    else if (p.values[FLAG_VERSION] != NULL)
        out->run = print_version;
    else if (check_usage(&p))
        out->run = p.command->run;
    return out->run != NULL;
}

void invocation_free(struct invocation *invocation)
{
    strings_free(&invocation->operands);
    strings_free(&invocation->only);
}
