#include "proxy/upstream/connection/compose.h"

static struct span capabilities_of(const struct client_meta *client)
{
    return client->capabilities.n > 0 ? client->capabilities : SPAN("{}");
}

static struct span info_of(const struct client_meta *client)
{
    if (js_type(client->info) == JS_OBJECT)
        return client->info;
    return SPAN("{\"name\":\"ergo-mcp-proxy\",\"version\":\"" PROJECT_VERSION "\"}");
}

static void add_meta(struct buf *out, enum era era, uint64_t id, struct span meta,
                     const struct client_meta *client)
{
    static const char *const ours[] = {
        META_VERSION,   META_CAPABILITIES, META_CLIENT_INFO,
        META_LOG_LEVEL, META_OPTIONS,      "progressToken",
        NULL,
    };
    size_t before = out->n;
    js_add_member(out, "_meta", SPAN("{"));
    size_t empty = out->n;
    js_add_members(out, meta, ours);
    if (id != 0 && js_get(meta, "progressToken").n > 0) {
        js_comma(out);
        buf_add_string(out, "\"progressToken\":");
        buf_add_uint(out, id);
    }
    if (era == ERA_MODERN) {
        js_add_member(out, META_VERSION, SPAN("\"" MCP_MODERN "\""));
        js_add_member(out, META_CLIENT_INFO, info_of(client));
        js_add_member(out, META_CAPABILITIES, capabilities_of(client));
        js_add_member(out, META_LOG_LEVEL, client->log_level);
    }
    if (out->n == empty)
        out->n = before;
    else
        buf_add_char(out, '}');
}

void compose_request(struct buf *out, enum era era, uint64_t id, struct span method,
                     struct span params, struct span arguments, const struct client_meta *client)
{
    buf_add_string(out, "{\"jsonrpc\":\"2.0\"");
    if (id != 0) {
        buf_add_string(out, ",\"id\":");
        buf_add_uint(out, id);
    }
    buf_add_string(out, ",\"method\":");
    js_quote(out, method);
    if (params.n > 0 || era == ERA_MODERN) {
        js_add_member(out, "params", SPAN("{"));
        js_add_members(out, params,
                       (const char *const[]){"_meta", arguments.n > 0 ? "arguments" : NULL, NULL});
        js_add_member(out, "arguments", arguments);
        add_meta(out, era, id, js_get(params, "_meta"), client);
        buf_add_char(out, '}');
    }
    buf_add_char(out, '}');
}

void compose_initialize_params(struct buf *out, struct span version,
                               const struct client_meta *client)
{
    buf_add_string(out, "{\"protocolVersion\":");
    js_quote(out, version);
    js_add_member(out, "capabilities", capabilities_of(client));
    js_add_member(out, "clientInfo", info_of(client));
    buf_add_char(out, '}');
}

void compose_response(struct buf *out, struct span id, struct span result, struct span error)
{
    buf_add_string(out, "{\"jsonrpc\":\"2.0\"");
    js_add_member(out, "id", id);
    js_add_member(out, "result", result);
    js_add_member(out, "error", error);
    buf_add_char(out, '}');
}
