#include "normalize/tool_traits.h"

#include "normalize/pattern.h"
#include "json/json.h"

/* One word of a name, in snake_case, kebab-case, dotted.form or camelCase. */
#define WORD(words)                                                                                \
    "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:" words ")(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
#define HAS_WORD(words) "(?=.*" WORD(words) ")"
#define READS "read|cat|view|open|load|head|tail|get|fetch|show|display|print|download|contents?"

/* get_file_info and search_files tell of files without returning them. */
static struct builtin_pattern about_files = {
    WORD("info|metadata|stats?|status|size|list|search|find|tree|exists|permissions|history"
         "|dir|directory|folder|count|url|link")};
static struct builtin_pattern names_files = {"\\A(?:" HAS_WORD(READS) HAS_WORD(
    "files?|fs") "|.*" WORD("(?:read|get|view|cat|open)files?") ")"};
static struct builtin_pattern names_reading = {WORD(READS)};
static struct builtin_pattern path_argument = {WORD("paths?|files?|file(?:name|path)s?")};
static struct builtin_pattern describes_reading = {
    "(?i)\\A\\W*(?:reads? (?:\\w+ ){0,3}files?\\b"
    "|(?:read|get|return|retrieve|fetch|show|view|display)s? [^.]{0,40}"
    "\\b(?:contents? (?:of|from) [^.]{0,30}\\bfiles?|file contents?)\\b)"};

static struct builtin_pattern names_shell = {
    WORD("bash|sh|zsh|shell|powershell|terminal|ssh|cmd|commands?|cli|repl|std(?:out|err)")};
static struct builtin_pattern names_running = {WORD("run|exec|execute|eval|evaluate|start|spawn")};
static struct builtin_pattern command_argument = {WORD("commands?|cmd|cmdline|argv|script")};
static struct builtin_pattern program_argument = {WORD("code|args|program|executable")};
static struct builtin_pattern describes_running = {
    "(?i)\\A\\W*(?:run|execute|evaluate)s? (?!.{0,20}\\bsql\\b)[^.]{0,40}"
    "\\b(?:command|script|code|program|shell|terminal|process)s?\\b"};

static bool is_typed(struct span schema)
{
    struct js_walk w = js_members(js_get(schema, "properties"));
    bool is_wrapper = js_next(&w) && js_is(w.name, "result") && !js_next(&w);
    return js_type(schema) == JS_OBJECT && !is_wrapper;
}

/* What the patterns are matched with. `arguments` has their names, with quotes around each. */
struct wording {
    struct span name, description, arguments;
};

static bool reads_files(struct wording tool)
{
    return !builtin_matches(&about_files, tool.name) &&
           (builtin_matches(&names_files, tool.name) ||
            (builtin_matches(&names_reading, tool.name) &&
             builtin_matches(&path_argument, tool.arguments)) ||
            builtin_matches(&describes_reading, tool.description));
}

static bool runs_commands(struct wording tool)
{
    return builtin_matches(&command_argument, tool.arguments) ||
           builtin_matches(&describes_running, tool.description) ||
           (builtin_matches(&names_shell, tool.name) &&
            !builtin_matches(&about_files, tool.name)) ||
           (builtin_matches(&names_running, tool.name) &&
            builtin_matches(&program_argument, tool.arguments));
}

/* "ui/resourceUri" is the extension's earlier spelling, and the last is OpenAI's Apps SDK's. */
static bool is_app(struct span meta)
{
    return js_type(js_get(meta, "ui")) == JS_OBJECT || js_get(meta, "ui/resourceUri").n > 0 ||
           js_get(meta, "openai/outputTemplate").n > 0;
}

static bool is_hidden_from_models(struct span meta)
{
    struct span visibility = js_get(js_get(meta, "ui"), "visibility");
    for (struct js_walk w = js_elements(visibility); js_next(&w);)
        if (js_is(w.value, "model"))
            return false;
    return js_type(visibility) == JS_ARRAY;
}

struct tool_traits tool_traits_of(struct span tool)
{
    enum { NAME, DESCRIPTION, INPUT, OUTPUT, META };
    static const char *const names[] = {"name", "description", "inputSchema", "outputSchema",
                                        "_meta"};
    struct span v[COUNT(names)];
    js_pick(&(struct js_pick){names, v, COUNT(names)}, tool);
    struct buf scratch = {0}, arguments = {0};
    for (struct js_walk w = js_members(js_get(v[INPUT], "properties")); js_next(&w);)
        buf_add(&arguments, w.name);
    struct wording wording = {v[NAME], js_text(v[DESCRIPTION], &scratch), buf_span(&arguments)};
    struct tool_traits traits = {.typed = is_typed(v[OUTPUT]),
                                 .reads_files = reads_files(wording),
                                 .runs_commands = runs_commands(wording),
                                 .is_app = is_app(v[META]),
                                 .is_app_only = is_hidden_from_models(v[META])};
    buf_free(&scratch);
    buf_free(&arguments);
    return traits;
}
