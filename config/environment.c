#include "config/environment.h"

#include <fnmatch.h>
#include <pwd.h>
#include <sodium.h>
#include <unistd.h>

#include "config/redact.h"

#define PROGRAM "ergo-mcp-proxy"

/* clang-format off */

/* systemd sets these for the proxy. A child that had them could act as the service itself. */
static const char *const systemd_variables[] = {
    "NOTIFY_SOCKET", "LISTEN_FDS", "LISTEN_FDNAMES", "LISTEN_PID", "LISTEN_PIDFDID",
    "WATCHDOG_PID", "WATCHDOG_USEC", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID",
    "MAINPID", "MANAGERPID", "MANAGERPIDFDID", "PIDFILE", "FDSTORE", "MEMORY_PRESSURE_*",
    NULL,
};

/* These too, unless a client has started the proxy: it may have set them for the server. */
static const char *const systemd_directories[] = {
    "CREDENTIALS_DIRECTORY", "CACHE_DIRECTORY", "STATE_DIRECTORY", "RUNTIME_DIRECTORY",
    "LOGS_DIRECTORY", "CONFIGURATION_DIRECTORY",
    NULL,
};

/* Never secrets: always inherited, even after `api_key_file = ${HOME}/key`, and never blanked. */
static const char *const basic_variables[] = {
    "HOME", "PATH", "USER", "LOGNAME", "TMPDIR", "XDG_*", NULL};

/* Servers log such values. A wrong guess from the name costs only a blank in our log. */
static const char *const secret_variables[] = {
    "*KEY", "*TOKEN", "*SECRET", "*PASSWORD", NULL};

/*
 * These change with each login or start, so the upstream's identity leaves them out. Omitting a
 * name only costs cache misses, but listing one too many could make different upstreams share
 * answers. So no glob may cover a product's whole prefix, which would include its API key.
 */
static const char *const volatile_variables[] = {
    /* shells and logins */
    "_", "PWD", "OLDPWD", "SHLVL", "PS1", "SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_CLIENT",
    "SSH_CONNECTION", "SSH_TTY", "GPG_TTY", "GPG_AGENT_INFO", "SUDO_COMMAND", "SUDO_TTY",
    "MOTD_SHOWN", "XDG_SESSION_*", "XDG_SEAT*", "XDG_VTNR", "STARSHIP_SESSION_KEY",
    "ATUIN_SESSION", "ATUIN_HISTORY_ID", "FNM_MULTISHELL_PATH", "DIRENV_DIFF", "DIRENV_WATCHES",
    /* terminals */
    "TERM", "TERM_PROGRAM*", "TERM_SESSION_ID", "COLORTERM", "COLORFGBG", "LS_COLORS", "COLUMNS",
    "LINES", "WINDOW", "WINDOWID", "STY", "TMUX", "TMUX_PANE", "ZELLIJ*", "VTE_VERSION",
    "GNOME_TERMINAL_*", "KONSOLE_*", "SHELL_SESSION_ID", "KITTY_*", "ALACRITTY_*", "WEZTERM_*",
    "ITERM_*", "TILIX_ID", "TERMINATOR_*", "WT_SESSION", "WT_PROFILE_ID", "WSL_INTEROP",
    /* desktops */
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "SESSION_MANAGER",
    "DESKTOP_STARTUP_ID", "XDG_ACTIVATION_TOKEN", "GIO_LAUNCHED_DESKTOP_FILE*", "SWAYSOCK",
    "I3SOCK", "HYPRLAND_INSTANCE_SIGNATURE",
    /* editors and other clients */
    "VSCODE_PID", "VSCODE_CWD", "VSCODE_IPC_HOOK*", "VSCODE_GIT_*", "VSCODE_NLS_CONFIG",
    "VSCODE_CODE_CACHE_PATH", "CURSOR_TRACE_ID", "CHROME_CRASHPAD_PIPE_NAME",
    "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
    "CLAUDE_CODE_CHILD_NOTES_DIR", "CLAUDE_CODE_MESSAGING_*",
    /* npm and npx */
    "INIT_CWD", "COLOR", "npm_command", "npm_execpath", "npm_node_execpath", "npm_lifecycle_*",
    "npm_package_json", "npm_package_name", "npm_package_version", "npm_config_user_agent",
    "npm_config_local_prefix",
    NULL,
};

/* clang-format on */

static struct span name_of(const char *variable)
{
    return (struct span){variable, strcspn(variable, "=")};
}

static bool is_among(const char *name, const char *const *globs)
{
    while (*globs != NULL && fnmatch(*globs, name, 0) != 0)
        globs++;
    return *globs != NULL;
}

const char *environment_get(char *const *environment, struct span name)
{
    for (; environment != NULL && *environment != NULL; environment++)
        if (span_equal(name_of(*environment), name) && (*environment)[name.n] == '=')
            return *environment + name.n + 1;
    return NULL;
}

bool environment_is_basic(const char *name)
{
    return is_among(name, basic_variables);
}

/* The directory that systemd grants, or else ours under an XDG base directory. */
static char *base_directory(char *const *environment, const char *systemd_name,
                            const char *xdg_name, const char *in_home, const char *without_home)
{
    struct span granted = span_of(environment_get(environment, span_of(systemd_name)));
    if (granted.n > 0)
        return span_dup(span_cut(&granted, ':')); /* systemd lists all that the unit asks for */
    const char *xdg = environment_get(environment, span_of(xdg_name));
    if (xdg != NULL && xdg[0] == '/') /* the XDG specification says to ignore a relative one */
        return xformat("%s/" PROGRAM, xdg);
    const char *home = environment_get(environment, SPAN("HOME"));
    if (home != NULL && home[0] != '\0')
        return xformat("%s/%s/" PROGRAM, home, in_home);
    const struct passwd *user = getpwuid(geteuid());
    return user != NULL ? xformat("%s/%s/" PROGRAM, user->pw_dir, in_home)
                        : xformat("%s/" PROGRAM, without_home);
}

char *environment_cache_dir(char *const *environment)
{
    return base_directory(environment, "CACHE_DIRECTORY", "XDG_CACHE_HOME", ".cache", "/var/cache");
}

char *environment_state_dir(char *const *environment)
{
    return base_directory(environment, "STATE_DIRECTORY", "XDG_STATE_HOME", ".local/state",
                          "/var/lib");
}

/* Adds a copy, unless the list has a variable of that name. */
static void add_variable(struct strings *list, const char *variable)
{
    if (environment_get(list->items, name_of(variable)) == NULL)
        strings_add(list, xstrdup(variable));
}

/* Completes the child's environment, and copies what counts for its identity to `identifying`. */
static void inherit(struct upstream_config *upstream, struct strings *identifying,
                    char *const *environment, const struct strings *withheld)
{
    struct strings *child = &upstream->environment;
    struct strings given = *child;
    *child = (struct strings){0};
    for (size_t i = given.count; i-- > 0;) { /* the last `env` for a name wins */
        add_variable(child, given.items[i]);
        add_variable(identifying, given.items[i]);
    }
    strings_free(&given);

    for (; environment != NULL && *environment != NULL; environment++) {
        char *name = span_dup(name_of(*environment));
        bool secret = strings_contain(withheld, name) && !environment_is_basic(name);
        bool is_ours = is_among(name, systemd_variables) ||
                       (!upstream->has_one_client && is_among(name, systemd_directories));
        if (!secret && !is_ours) {
            add_variable(child, *environment);
            if (is_among(name, secret_variables))
                redact_add_secret(&upstream->secrets,
                                  span_of(environment_get(environment, span_of(name))));
            if (!is_among(name, volatile_variables))
                add_variable(identifying, *environment);
        }
        free(name);
    }
    strings_sort(child);
    strings_sort(identifying);
}

/* No value contains a NUL, so different settings never produce the same bytes. */
static void add_identity_field(struct buf *out, const char *label, char *const *values,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buf_add_bytes(out, label, strlen(label) + 1);
        buf_add_bytes(out, values[i], strlen(values[i]) + 1);
    }
}

static void add_child_identity(struct buf *out, const struct upstream_config *upstream,
                               const struct strings *variables)
{
    add_identity_field(out, "command", upstream->command.items, upstream->command.count);
    char *directory = realpath(upstream->directory != NULL ? upstream->directory : ".", NULL);
    add_identity_field(out, "directory", &directory, directory != NULL);
    free(directory);
    add_identity_field(out, "env", variables->items, variables->count);
}

void environment_complete(struct config *config, char *const *environment,
                          const struct strings *withheld)
{
    struct upstream_config *upstream = &config->upstream;
    struct strings identifying = {0};
    if (upstream->url == NULL)
        inherit(upstream, &identifying, environment, withheld);

    struct buf self = {0};
    if (config->cache.name_space != NULL) {
        add_identity_field(&self, "namespace", &config->cache.name_space, 1);
    } else if (upstream->url != NULL) {
        add_identity_field(&self, "url", &upstream->url, 1);
        add_identity_field(&self, "header", upstream->header.items, upstream->header.count);
    } else {
        add_child_identity(&self, upstream, &identifying);
    }
    const unsigned char *bytes = (const unsigned char *)buf_string(&self);
    crypto_generichash(config->cache.identity, sizeof config->cache.identity, bytes, self.n, NULL,
                       0);
    buf_free(&self);
    strings_free(&identifying);
}
