#include "normalize/tool_traits.h"

#include "normalize/pattern.h"
#include "json/json.h"

/* One word of a name, in snake_case, kebab-case, dotted.form or camelCase. */
#define WORD(words)                                                                                \
    "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:" words ")(?:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
#define HAS_WORD(words) "(?=.*" WORD(words) ")"
#define READS "read|cat|view|open|load|head|tail"

/* get_file_info and search_files tell of files without returning them. */
static struct builtin_pattern about_files = {
    WORD("info|metadata|stats?|status|size|list|search|find|tree|exists|permissions|history"
         "|dir|directory|folder|count|url|link")};
static struct builtin_pattern names_files = {
    "\\A(?:" HAS_WORD(READS "|get|fetch|show|display|print|download|contents?")
        HAS_WORD("files?|fs") "|.*" WORD("(?:read|get|view|cat|open)files?") ")"};
static struct builtin_pattern names_reading = {WORD(READS "|contents?")};
static struct builtin_pattern path_argument = {WORD("paths?|files?|file(?:name|path)s?")};
static struct builtin_pattern describes_reading = {
    "(?i)\\A\\W*(?:reads? (?:\\w+ ){0,3}files?\\b"
    "|(?:read|get|return|retrieve|fetch|show|view|display)s? [^.]{0,40}"
    "\\b(?:contents? (?:of|from) [^.]{0,30}\\bfiles?|file contents?)\\b)"};

static bool is_typed(struct span schema)
{
    struct js_walk w = js_members(js_get(schema, "properties"));
    bool is_wrapper = js_next(&w) && js_is(w.name, "result") && !js_next(&w);
    return js_type(schema) == JS_OBJECT && !is_wrapper;
}

static bool takes_path(struct span tool)
{
    struct span properties = js_get(js_get(tool, "inputSchema"), "properties");
    for (struct js_walk w = js_members(properties); js_next(&w);)
        if (builtin_matches(&path_argument, w.name))
            return true;
    return false;
}

static bool reads_files(struct span tool)
{
    struct buf scratch = {0};
    struct span name = js_get(tool, "name");
    bool reads =
        !builtin_matches(&about_files, name) &&
        (builtin_matches(&names_files, name) ||
         (builtin_matches(&names_reading, name) && takes_path(tool)) ||
         builtin_matches(&describes_reading, js_text(js_get(tool, "description"), &scratch)));
    buf_free(&scratch);
    return reads;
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
    return (struct tool_traits){.typed = is_typed(js_get(tool, "outputSchema")),
                                .reads_files = reads_files(tool),
                                .is_app = is_app(js_get(tool, "_meta")),
                                .is_app_only = is_hidden_from_models(js_get(tool, "_meta"))};
}
