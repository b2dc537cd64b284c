/* `init`: prints a first configuration for an upstream, from its tool list alone. */
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "config/quote.h"
#include "config/tool_name.h"
#include "config/value.h"
#include "proxy/commands/commands.h"
#include "proxy/commands/probe.h"
#include "proxy/core/policy/registry.h"
#include "json/json.h"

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

/* The [endpoint] sections */

enum tool_kind { TOOL_DOUBTFUL, TOOL_READS, TOOL_WRITES, TOOL_KINDS };

/* Names and descriptions are the server's text. They only appear escaped in a comment, or quoted in
 * a section's header. */

enum { QUOTED_MAX = 96 };

static const char changing_words[] = " current latest live progress roll screenshot ";
static const char private_words[] =
    " credential credentials env environment mnemonic passphrase password passwords private secret"
    " secrets wallet wallets ";

static const char *const headings[TOOL_KINDS] = {
    [TOOL_DOUBTFUL] = "For you to decide. None of these is cached until you take a # away.",
    [TOOL_READS] = "Reads. A change that does not go through the proxy shows when `ttl` ends.",
    [TOOL_WRITES] = "Writes. They are never cached, and a call to one invalidates all entries.",
};

struct judgement {
    enum tool_kind kind;
    const char *reason; /* in words that follow "because" */
};

/* The first line of the tool's description. */
static struct span summary_of(const struct endpoint *tool, struct buf *scratch)
{
    struct span text = span_trim(js_text(js_get(tool->definition->bytes, "description"), scratch));
    return span_trim(span_cut(&text, '\n'));
}

/* "Use this to..." says nothing of what a tool does. */
static bool is_described_as_write(const struct endpoint *tool)
{
    struct buf scratch = {0};
    struct span summary = summary_of(tool, &scratch);
    char *verb = span_dup(span_cut(&summary, ' '));
    bool writes = strcasecmp(verb, "use") != 0 && tool_name_read(verb).meaning == NAME_WRITES;
    free(verb);
    buf_free(&scratch);
    return writes;
}

static struct judgement judge(const struct endpoint *tool)
{
    const struct rule *rule = &tool->policy->rule;
    if (rule->is_write)
        return (struct judgement){rule->effect == EFFECT_WRITES ? TOOL_WRITES : TOOL_DOUBTFUL,
                                  rule->reason};
    if (tool_name_has_word(tool->name, private_words))
        return (struct judgement){TOOL_DOUBTFUL, "its answers may be too private to keep on disk"};
    if (rule->effect == EFFECT_VOLATILE || tool_name_has_word(tool->name, changing_words))
        return (struct judgement){TOOL_DOUBTFUL, "its answer may be different each time"};
    if (tool->facts.hints != HINT_READ_ONLY && is_described_as_write(tool))
        return (struct judgement){TOOL_DOUBTFUL, "its description suggests a change"};
    return (struct judgement){TOOL_READS, rule->reason};
}

static void add_in_comment(struct buf *out, struct span text)
{
    size_t n = text.n < QUOTED_MAX ? text.n : QUOTED_MAX;
    while (n > 0 && n < text.n && (text.p[n] & 0xc0) == 0x80)
        n--;
    log_escape(out, (struct span){text.p, n});
    buf_add_string(out, n < text.n ? "..." : "");
}

/* A header has no escape for control characters, and would take *, ? and [ for a glob that covers
 * other tools. A name with a NUL is not found again under its C string. */
static bool can_be_named(const struct registry *registry, const struct endpoint *tool)
{
    struct buf escaped = {0};
    log_escape(&escaped, span_of(tool->name));
    bool is_printable = span_is(buf_span(&escaped), tool->name);
    buf_free(&escaped);
    return is_printable && !rule_name_is_glob(tool->name) &&
           registry_find(registry, span_of(tool->name)) == tool;
}

static void add_comments(struct buf *out, const struct endpoint *tool, struct judgement judgement)
{
    struct buf scratch = {0};
    struct span summary = summary_of(tool, &scratch);
    if (summary.n > 0) {
        buf_add_string(out, "# \"");
        add_in_comment(out, summary);
        buf_add_string(out, "\"\n");
    }
    buf_free(&scratch);
    if (judgement.kind == TOOL_DOUBTFUL)
        buf_printf(out, "# DECIDE, because %s.\n# Until then it is taken to %s.\n",
                   judgement.reason,
                   tool->policy->rule.is_write ? "write" : "read, so it invalidates nothing");
    else
        buf_printf(out, "# It %s, because %s.\n", judgement.kind == TOOL_READS ? "reads" : "writes",
                   judgement.reason);
    struct tool_traits traits = tool->policy->normalize.tool;
    if (traits.is_app || tool_returns_exact_text(traits) || traits.typed)
        buf_printf(out, "# Its results pass through as they are, since it %s.\n",
                   traits.is_app          ? "belongs to an MCP App"
                   : traits.reads_files   ? "returns files"
                   : traits.runs_commands ? "runs commands"
                                          : "has an outputSchema");
}

static void add_section(struct buf *out, const struct endpoint *tool, struct judgement judgement,
                        const char *ttl)
{
    buf_add_string(out, "\n[endpoint ");
    quote_word(out, tool->name);
    buf_add_string(out, "]\n");
    add_comments(out, tool, judgement);
    if (judgement.kind == TOOL_DOUBTFUL)
        buf_printf(out, "#ttl = %s\n#writes = %s\n", ttl,
                   tool->policy->rule.is_write ? "off" : "on");
    else if (judgement.kind == TOOL_READS)
        buf_printf(out, "ttl = %s\n", ttl);
    else
        buf_add_string(out, "writes = on\n");
}

static void add_unnamed(struct buf *out, const struct endpoint *tool)
{
    buf_add_string(out, "\n# DECIDE: no section can name the tool \"");
    add_in_comment(out, span_of(tool->name));
    buf_add_string(out, "\" exactly, so only a glob can give it a rule.\n");
}

/* People edit files around the proxy all the time. */
static const char *lifetime_for(const struct registry *registry)
{
    const struct endpoint *tool;
    TAILQ_FOREACH (tool, &registry->endpoints, link)
        if (is_upstream_tool(tool) && tool->policy->normalize.tool.reads_files)
            return "10s";
    return "1m";
}

/* The registry's rules must be the defaults. `counts` gets the number of tools of each kind. */
static void first_config_write(struct buf *out, const struct registry *registry,
                               size_t counts[TOOL_KINDS])
{
    buf_add_string(
        out, "\n[endpoint *]\n"
             "# A longer answer is cut, and a model reads on with the tool proxy_read_more, or\n"
             "# asks it with proxy_query. Common clients pass this much to a model whole.\n"
             "max_tokens = 3800\n");
    const char *ttl = lifetime_for(registry);
    for (enum tool_kind kind = 0; kind < TOOL_KINDS; kind++) {
        const struct endpoint *tool;
        counts[kind] = 0;
        TAILQ_FOREACH (tool, &registry->endpoints, link) {
            if (!is_upstream_tool(tool))
                continue;
            bool has_section = can_be_named(registry, tool);
            struct judgement judgement = judge(tool);
            if ((has_section ? judgement.kind : TOOL_DOUBTFUL) != kind)
                continue;
            if (counts[kind]++ == 0)
                buf_printf(out, "\n# ---- %s\n", headings[kind]);
            if (has_section)
                add_section(out, tool, judgement, ttl);
            else
                add_unnamed(out, tool);
        }
    }
}

/* The command */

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
    log_set_level(LEVEL_WARNING);
    return probe_with_empty_cache(arguments->flags, init);
}
