#include "proxy/commands/wrap/client_settings.h"

#include <sys/stat.h>

#include "config/config.h"
#include "proxy/upstream/http/url.h"

#define URL_FLAG "--url-from-env"

/* Finding the entries */

static void add_section(struct client_settings *list, struct span section, struct span project)
{
    list->has_section |= js_type(section) == JS_OBJECT;
    for (struct js_walk w = js_members(section); js_next(&w); list->count++) {
        if ((list->count & (list->count - 1)) == 0)
            list->items = xrealloc(list->items, (2 * list->count + 1) * sizeof *list->items);
        list->items[list->count] = (struct server_entry){w.name, project, w.value};
    }
}

bool client_settings_parse(struct client_settings *out, struct span text)
{
    *out = (struct client_settings){0};
    bool is_json = jsonc_read(&out->doc, text, &out->mistake);
    for (struct js_walk w = js_members(out->doc.root); js_next(&w);) {
        if (js_is(w.name, "mcpServers") || js_is(w.name, "servers"))
            add_section(out, w.value, SPAN_NONE);
        else if (js_is(w.name, "mcp")) /* VS Code's settings.json */
            add_section(out, js_get(w.value, "servers"), SPAN_NONE);
        else if (js_is(w.name, "settings")) /* and its .code-workspace */
            add_section(out, js_get(js_get(w.value, "mcp"), "servers"), SPAN_NONE);
        else if (js_is(w.name, "projects")) /* Claude Code's ~/.claude.json */
            for (struct js_walk project = js_members(w.value); js_next(&project);)
                add_section(out, js_get(project.value, "mcpServers"), project.name);
    }
    return is_json;
}

void client_settings_free(struct client_settings *settings)
{
    jsonc_free(&settings->doc);
    buf_free(&settings->mistake);
    free(settings->items);
}

/* Reading an entry */

/* The members that say how to reach a server. */
static const char *const members[] = {"type",    "command",   "args",    "url",
                                      "httpUrl", "serverUrl", "headers", "env"};

/* The ways to name a remote server. Whether there is a type, and the protocol, tell them apart. */
static const struct remote_form {
    const char *key, *type, *protocol; /* as JSON */
} remote_forms[] = {
    {"\"url\"", NULL, NULL},
    {"\"url\"", "\"http\"", NULL}, /* VS Code falls back to SSE, as the proxy does by default */
    {"\"url\"", "\"sse\"", "\"sse\""},
    {"\"url\"", "\"streamable-http\"", "\"http\""},
    {"\"httpUrl\"", NULL, "\"http\""},   /* Gemini CLI */
    {"\"serverUrl\"", NULL, "\"auto\""}, /* Windsurf */
};

static bool has(struct span entry, const char *name)
{
    return js_get(entry, name).p != NULL;
}

static bool holds_only_strings(struct js_walk w)
{
    while (js_next(&w))
        if (js_type(w.value) != JS_STRING)
            return false;
    return true;
}

static const char *check_shape(struct span entry)
{
    for (size_t i = 0; i < COUNT(members); i++)
        for (struct js_walk w = js_members(entry); js_next(&w);)
            if (js_is(w.name, members[i]) && w.value.p != js_get(entry, members[i]).p)
                return "it gives a member twice";
    if (has(entry, "command") + has(entry, "url") + has(entry, "httpUrl") +
            has(entry, "serverUrl") !=
        1)
        return "it needs either a \"command\" or a \"url\", and only one";
    if (has(entry, "command") && js_type(js_get(entry, "command")) != JS_STRING)
        return "its \"command\" is not a string";
    if (has(entry, "args") && js_type(js_get(entry, "args")) != JS_ARRAY)
        return "its \"args\" is not a list";
    return NULL;
}

bool server_entry_is_wrapped(struct span entry, const struct wrapper *wrapper)
{
    struct buf scratch = {0};
    struct span command = js_text(js_get(entry, "command"), &scratch);
    bool is_proxy = span_is(command, wrapper->proxy) || span_is(command, "ergo-mcp-proxy") ||
                    span_ends(command, "/ergo-mcp-proxy");
    buf_free(&scratch);
    return is_proxy;
}

/* What the arguments of a wrapped entry say. */
struct proxy_args {
    struct member member;
    size_t flag_count;             /* the words before "--" */
    struct span command, protocol; /* the words after "--" and after "--protocol" */
    bool is_remote;
};

/* Returns why the entry is not ours to change, or NULL. `wrap` writes an absolute path, so any
 * other was typed, with flags that somebody chose. */
static const char *read_proxy_args(struct proxy_args *out, struct span entry,
                                   const struct wrapper *wrapper)
{
    bool is_ours = wrapper->is_named || span_starts(js_get(entry, "command"), "\"/") ||
                   span_starts(js_get(entry, "command"), "\"\\/");
    const char *typed = is_ours ? NULL : "it was wrapped by hand: name it with --only to change it";
    *out = (struct proxy_args){jsonc_member(entry, "args")};
    struct span last = SPAN_NONE;
    for (struct js_walk w = js_elements(out->member.value); js_next(&w); last = w.value) {
        if (js_is(last, "--") && js_type(w.value) == JS_STRING) {
            out->command = w.value;
            out->is_remote = false;
            out->flag_count--;
            return typed;
        }
        if (js_is(last, "--protocol"))
            out->protocol = w.value;
        out->is_remote |= js_is(w.value, URL_FLAG);
        out->flag_count++;
    }
    return out->is_remote ? typed : "it runs the proxy with a --url or a file of your own";
}

/* Wrapping */

void wrapper_write_flags(struct buf *out, const struct wrapper *wrapper)
{
    buf_add_string(out, "\"--stdio\"");
    for (size_t i = 0; i < wrapper->flags.count; i++) {
        buf_add_string(out, ", ");
        js_quote(out, span_of(wrapper->flags.items[i]));
    }
}

static void write_remote_args(struct buf *out, const struct wrapper *wrapper, struct span protocol)
{
    buf_add_char(out, '[');
    wrapper_write_flags(out, wrapper);
    buf_add_string(out, ", \"" URL_FLAG "\"");
    if (protocol.p != NULL)
        buf_printf(out, ", \"--protocol\", %.*s", SPAN_ARG(protocol));
    buf_add_char(out, ']');
}

static void set_proxy(struct jsonc *doc, struct span value, const struct wrapper *wrapper)
{
    struct buf path = {0};
    js_quote(&path, span_of(wrapper->proxy));
    jsonc_replace(doc, value, buf_span(&path));
    buf_free(&path);
}

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* Cursor splits a command at its blanks. The proxy does not, since a path may hold blanks too. */
static const char *check_command(struct span command)
{
    struct buf text = {0};
    js_unquote(&text, command);
    struct span rest = buf_span(&text);
    char *program = span_dup(span_cut(&rest, ' '));
    bool has_arguments =
        rest.n > 0 && !is_file(buf_string(&text)) &&
        (strchr(program, '/') == NULL || is_file(program) || span_contains(buf_span(&text), " -"));
    const char *why = NULL;
    if (text.n == 0)
        why = "its \"command\" is empty";
    else if (strncmp(program + (program[0] != '\0'), ":\\", 2) == 0)
        why = "it runs on Windows, and the proxy only on Linux";
    else if (has_arguments)
        why = "its \"command\" holds arguments: move them to \"args\"";
    free(program);
    buf_free(&text);
    return why;
}

static const char *wrap_local(struct jsonc *doc, struct span entry, const struct wrapper *wrapper)
{
    struct member command = jsonc_member(entry, "command");
    struct span args = js_get(entry, "args");
    if (js_type(js_get(entry, "sandboxEnabled")) == JS_TRUE)
        return "it runs in a sandbox, which would keep the proxy from its store";
    if (has(js_get(entry, "dev"), "debug"))
        return "its debugger would attach to the proxy";
    const char *why = check_command(command.value);
    if (why != NULL)
        return why;

    struct buf words = {0};
    buf_add_string(&words, args.p == NULL ? "[" : "");
    wrapper_write_flags(&words, wrapper);
    buf_printf(&words, ", \"--\", %.*s%s", SPAN_ARG(command.value), args.p == NULL ? "]" : "");
    set_proxy(doc, command.value, wrapper);
    if (args.p == NULL)
        jsonc_add_member(doc, command, "args", buf_span(&words));
    else
        jsonc_prepend(doc, args, buf_span(&words));
    buf_free(&words);
    return NULL;
}

static bool has_credentials(struct span headers)
{
    static const char *const parts[] = {"auth", "key", "token", "secret"};
    struct buf name = {0};
    bool found = false;
    for (struct js_walk w = js_members(headers); js_next(&w); name.n = 0) {
        js_unquote(&name, w.name);
        for (size_t i = 0; i < COUNT(parts); i++)
            found |= strcasestr(buf_string(&name), parts[i]) != NULL && !js_is(w.value, "");
    }
    buf_free(&name);
    return found;
}

/* The client keeps the tokens of a sign-in to itself, so the proxy would be turned away. Most
 * entries do not say that it signs in: it learns that from the server. One on this machine hardly
 * ever asks for it. */
static const char *check_sign_in(struct span entry, struct span url)
{
    struct span oauth = js_get(entry, "oauth");
    if ((js_type(oauth) == JS_OBJECT && js_type(js_get(oauth, "enabled")) != JS_FALSE) ||
        has(entry, "auth") || has(entry, "authProviderType") || has(entry, "headersHelper"))
        return "the client signs in to it, and would not do that for the proxy";

    struct buf text = {0};
    js_unquote(&text, url);
    struct span address = buf_span(&text);
    const char *why = NULL;
    if (!span_starts_nocase(address, "http://") && !span_starts_nocase(address, "https://") &&
        !span_starts(address, "$"))
        why = "its address is not HTTP or HTTPS";
    else if (!has_credentials(js_get(entry, "headers")) && !url_is_loopback(buf_string(&text)))
        why = "the client may sign in to it (OAuth), since its headers hold no credentials; if it "
              "needs none, give it the proxy as its command, with --stdio --url URL";
    buf_free(&text);
    return why;
}

static const char *wrap_remote(struct jsonc *doc, struct span entry, const struct wrapper *wrapper)
{
    struct member url = jsonc_member(entry, has(entry, "url")       ? "url"
                                            : has(entry, "httpUrl") ? "httpUrl"
                                                                    : "serverUrl");
    struct member headers = jsonc_member(entry, "headers");
    struct span type = js_get(entry, "type");
    const struct remote_form *form = NULL;
    for (size_t i = 0; i < COUNT(remote_forms); i++)
        if (span_is(url.name, remote_forms[i].key) &&
            span_equal(type, span_of(remote_forms[i].type)))
            form = &remote_forms[i];
    if (form == NULL || js_type(url.value) != JS_STRING)
        return "its \"type\" or \"url\" is not one that the proxy knows";
    if (has(entry, "args") || has(entry, "env"))
        return "it has \"args\" or \"env\" beside its \"url\": remove them";
    if (headers.name.p != NULL &&
        (!span_is(headers.name, "\"headers\"") || js_type(headers.value) != JS_OBJECT ||
         !holds_only_strings(js_members(headers.value))))
        return "its \"headers\" are not names with strings";
    const char *why = check_sign_in(entry, url.value);
    if (why != NULL)
        return why;

    if (type.p != NULL)
        jsonc_replace(doc, type, SPAN("\"stdio\""));
    jsonc_replace(doc, url.name, SPAN("\"command\""));
    set_proxy(doc, url.value, wrapper);
    struct buf text = {0};
    write_remote_args(&text, wrapper, span_of(form->protocol));
    jsonc_add_member(doc, url, "args", buf_span(&text));

    text.n = 0;
    buf_printf(&text, "{\"" URL_VARIABLE "\": %.*s}", SPAN_ARG(url.value));
    if (headers.name.p == NULL) {
        jsonc_add_member(doc, url, "env", buf_span(&text));
    } else {
        jsonc_replace(doc, headers.name, SPAN("\"env\""));
        jsonc_prepend(doc, headers.value, (struct span){text.p + 1, text.n - 2});
        for (struct js_walk w = js_members(headers.value); js_next(&w);)
            jsonc_replace(doc, (struct span){w.name.p + 1, 0}, SPAN(HEADER_VARIABLE));
    }
    buf_free(&text);
    return NULL;
}

/* Whether a list starts with the words of another, however they are laid out. */
static bool starts_with_words(struct span list, struct span words)
{
    struct js_walk have = js_elements(list);
    for (struct js_walk w = js_elements(words); js_next(&w);)
        if (!js_next(&have) || !span_equal(have.value, w.value))
            return false;
    return true;
}

static const char *change_flags(struct jsonc *doc, struct span entry, const struct wrapper *wrapper)
{
    struct proxy_args args;
    const char *why = read_proxy_args(&args, entry, wrapper);
    if (why != NULL)
        return why;
    struct buf words = {0};
    if (args.is_remote) {
        write_remote_args(&words, wrapper, args.protocol);
    } else {
        buf_add_char(&words, '[');
        wrapper_write_flags(&words, wrapper);
        buf_add_string(&words, ", \"--\"]");
    }

    struct js_walk w = js_elements(args.member.value);
    if (starts_with_words(args.member.value, buf_span(&words))) {
        why = "it is wrapped with these flags already";
    } else if (args.is_remote) {
        jsonc_replace(doc, args.member.value, buf_span(&words));
    } else {
        for (size_t i = 0; js_next(&w) && i < args.flag_count; i++)
            jsonc_remove_item(doc, w.value);
        jsonc_replace(doc, w.value, (struct span){words.p + 1, words.n - 2}); /* "--" */
    }
    buf_free(&words);
    return why;
}

const char *server_entry_wrap(struct jsonc *doc, struct span entry, const struct wrapper *wrapper)
{
    const char *why = check_shape(entry);
    if (why != NULL)
        return why;
    if (server_entry_is_wrapped(entry, wrapper))
        return change_flags(doc, entry, wrapper);
    return (has(entry, "command") ? wrap_local : wrap_remote)(doc, entry, wrapper);
}

/* Unwrapping */

static const char *unwrap_remote(struct jsonc *doc, struct span entry,
                                 const struct proxy_args *args)
{
    struct member command = jsonc_member(entry, "command"), env = jsonc_member(entry, "env");
    struct member url = jsonc_member(env.value, URL_VARIABLE);
    struct span type = js_get(entry, "type");
    const struct remote_form *form = NULL;
    for (size_t i = 0; i < COUNT(remote_forms); i++)
        if ((type.p != NULL) == (remote_forms[i].type != NULL) &&
            span_equal(args->protocol, span_of(remote_forms[i].protocol)))
            form = &remote_forms[i];
    if (form == NULL || js_type(url.value) != JS_STRING || has(entry, "headers"))
        return "it is no longer as `wrap` left it";
    for (struct js_walk w = js_members(env.value); js_next(&w);)
        if (w.name.p != url.name.p && !span_starts(w.name, "\"" HEADER_VARIABLE))
            return "its \"env\" has a variable of yours, which a remote server has no place for";

    if (type.p != NULL)
        jsonc_replace(doc, type, span_of(form->type));
    jsonc_replace(doc, command.name, span_of(form->key));
    jsonc_replace(doc, command.value, url.value);
    jsonc_remove_member(doc, args->member, command);
    struct js_walk first = js_members(env.value);
    if (js_next(&first) && first.name.p != url.name.p) /* a client has sorted the names */
        jsonc_remove_member(doc, url, (struct member){first.name, first.value});
    else if (!jsonc_remove_first(doc, env, 1, command))
        return NULL;
    jsonc_replace(doc, env.name, SPAN("\"headers\""));
    for (struct js_walk w = js_members(env.value); js_next(&w);)
        if (w.name.p != url.name.p)
            jsonc_replace(doc, (struct span){w.name.p + 1, strlen(HEADER_VARIABLE)}, SPAN_NONE);
    return NULL;
}

const char *server_entry_unwrap(struct jsonc *doc, struct span entry, const struct wrapper *wrapper)
{
    if (!server_entry_is_wrapped(entry, wrapper))
        return "it is not wrapped";
    struct proxy_args args;
    const char *why = check_shape(entry);
    if (why != NULL || (why = read_proxy_args(&args, entry, wrapper)) != NULL)
        return why;
    if (args.is_remote)
        return unwrap_remote(doc, entry, &args);
    struct member command = jsonc_member(entry, "command");
    jsonc_replace(doc, command.value, args.command);
    jsonc_remove_first(doc, args.member, args.flag_count + 2, command);
    return NULL;
}

void server_entry_describe(struct buf *out, struct span entry)
{
    const char *separator = "";
    for (size_t i = 0; i < COUNT(members); i++) {
        struct member member = jsonc_member(entry, members[i]);
        if (member.name.p == NULL)
            continue;
        buf_printf(out, "%s\"%s\": ", separator, members[i]);
        separator = ", ";
        if (js_type(member.value) == JS_OBJECT) {
            buf_add_char(out, '{');
            for (struct js_walk w = js_members(member.value); js_next(&w);) {
                js_comma(out);
                buf_printf(out, "%.*s:...", SPAN_ARG(w.name));
            }
            buf_add_char(out, '}');
        } else if (strcasestr(members[i], "url") != NULL) {
            buf_add_string(out, "...");
        } else {
            js_parse(member.value, JS_LENIENT, out);
        }
    }
}
