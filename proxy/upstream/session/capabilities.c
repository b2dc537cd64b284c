#include "proxy/upstream/session/capabilities.h"

/* Tasks are a capability in one era and an extension in the other, with different methods. */
void capabilities_carry(struct buf *out, struct span capabilities, enum era from, enum era to)
{
    struct span extensions = js_get(capabilities, "extensions");
    buf_add_char(out, '{');
    js_add_members(out, capabilities,
                   from != to ? (const char *const[]){"tasks", "extensions", NULL} : NULL);
    if (from != to && extensions.n > 0) {
        js_add_member(out, "extensions", SPAN("{"));
        js_add_members(out, extensions,
                       (const char *const[]){"io.modelcontextprotocol/tasks", NULL});
        buf_add_char(out, '}');
    }
    buf_add_char(out, '}');
}

static bool has(struct span object, const char *name)
{
    return js_type(js_get(object, name)) == JS_OBJECT;
}

bool capabilities_cover(struct span capabilities, struct span method, struct span params)
{
    if (js_is(method, "sampling/createMessage"))
        return has(capabilities, "sampling") && (js_is_empty(js_get(params, "tools")) ||
                                                 has(js_get(capabilities, "sampling"), "tools"));
    if (js_is(method, "elicitation/create")) {
        struct span modes = js_get(capabilities, "elicitation");
        if (js_is(js_get(params, "mode"), "url"))
            return has(modes, "url");
        return js_type(modes) == JS_OBJECT && (has(modes, "form") || !has(modes, "url"));
    }
    if (js_is(method, "roots/list"))
        return has(capabilities, "roots");
    return true; /* one that we do not know is for the client to refuse */
}

void capabilities_describe(struct buf *out, struct span description, enum era from, enum era to)
{
    static const char *const rewritten[] = {
        "capabilities", "serverInfo", "_meta", "protocolVersion", "supportedVersions", "resultType",
        "ttlMs",        "cacheScope", NULL,
    };
    struct span meta = js_get(description, "_meta"), info = js_get(meta, META_SERVER_INFO);
    buf_add_string(out, "{\"capabilities\":");
    capabilities_carry(out, js_get(description, "capabilities"), from, to);
    js_add_members(out, description, rewritten);
    js_add_member(out, "_meta", SPAN("{"));
    js_add_members(out, meta, (const char *const[]){META_SERVER_INFO, NULL});
    js_add_member(out, META_SERVER_INFO, info.n > 0 ? info : js_get(description, "serverInfo"));
    buf_add_string(out, "}}");
}

static const char *const levels[SEVERITY_NONE + 1] = {
    "\"debug\"", "\"info\"",     "\"notice\"", "\"warning\"",
    "\"error\"", "\"critical\"", "\"alert\"",  "\"emergency\"",
};

int severity_of(struct span level)
{
    int severity = SEVERITY_ALL;
    while (severity < SEVERITY_NONE && !span_is(level, levels[severity]))
        severity++;
    return severity;
}

struct span severity_name(int severity)
{
    return span_of(levels[severity]);
}
