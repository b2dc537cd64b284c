#include "proxy/frontend/mcp/revision.h"

#include "proxy/rpc/mcp_headers.h"

static const char *const names[] = {"2024-11-05", "2025-03-26", "2025-06-18", MCP_LEGACY,
                                    MCP_MODERN};

const char *revision_name(enum revision revision)
{
    return names[revision];
}

bool revision_find(struct span name, enum revision *revision)
{
    for (size_t i = COUNT(names); i-- > 0;) {
        if (span_is(name, names[i])) {
            *revision = (enum revision)i;
            return true;
        }
    }
    return false;
}

void revision_write_all(struct buf *out)
{
    buf_add_char(out, '[');
    for (size_t i = COUNT(names); i-- > 0;)
        buf_printf(out, "\"%s\"%c", names[i], i > 0 ? ',' : ']');
}

PRINTF(3) static void refuse(struct refusal *refusal, int code, const char *format, ...)
{
    if (refusal->code != 0)
        return;
    refusal->code = code;
    va_list args;
    va_start(args, format);
    buf_vprintf(&refusal->message, format, args);
    va_end(args);
}

static void refuse_version(struct refusal *refusal, struct span requested)
{
    refuse(refusal, RPC_UNSUPPORTED_VERSION, "Unsupported protocol version");
    buf_add_string(&refusal->data, "{\"supported\":");
    revision_write_all(&refusal->data);
    buf_add_string(&refusal->data, ",\"requested\":");
    js_quote(&refusal->data, requested);
    buf_add_char(&refusal->data, '}');
}

static void check_header(struct refusal *refusal, const struct http_request *http, const char *name,
                         struct span value)
{
    struct span header = http_field(http, name);
    if (header.p == NULL && value.p != NULL)
        refuse(refusal, RPC_HEADER_MISMATCH, "the header %s is missing", name);
    else if (header.p != NULL && (value.p == NULL || !mcp_header_matches(header, value)))
        refuse(refusal, RPC_HEADER_MISMATCH, "the header %s does not match the body", name);
}

static bool is_removed(struct span method)
{
    static const char *const removed[] = {"initialize", "ping", "logging/setLevel",
                                          "resources/subscribe", "resources/unsubscribe"};
    for (size_t i = 0; i < COUNT(removed); i++)
        if (span_is(method, removed[i]))
            return true;
    return false;
}

static void check_routing(struct refusal *refusal, struct span method, struct span params,
                          const struct http_request *http)
{
    struct span header = http_field(http, "Mcp-Method"), name = mcp_header_name(method, params);
    if (!span_equal(header, method))
        refuse(refusal, RPC_HEADER_MISMATCH, "the header Mcp-Method %s",
               header.p == NULL ? "is missing" : "does not match the body");
    if (name.p != NULL)
        check_header(refusal, http, "Mcp-Name", name);
}

static bool is_legacy(struct span version)
{
    enum revision revision;
    return version.p == NULL || (revision_find(version, &revision) && revision < REV_2026_07_28);
}

static void check_modern(struct refusal *refusal, struct span version, struct span header,
                         const struct request_meta *meta, bool has_headers)
{
    if (version.p == NULL && !is_legacy(header) && !span_is(header, MCP_MODERN))
        refuse_version(refusal, header);
    else if (version.p == NULL)
        refuse(refusal, RPC_INVALID_PARAMS, "params._meta lacks the string " META_VERSION);
    else if (has_headers && !span_equal(header, version))
        refuse(refusal, RPC_HEADER_MISMATCH, "the header MCP-Protocol-Version %s",
               header.p == NULL ? "is missing" : "does not match the body");
    else if (!span_is(version, MCP_MODERN))
        refuse_version(refusal, version);
    else if (js_type(meta->capabilities) != JS_OBJECT)
        refuse(refusal, RPC_INVALID_PARAMS, "params._meta lacks the object " META_CAPABILITIES);
}

enum era revision_check(struct refusal *refusal, struct span method, struct span params,
                        const struct request_meta *meta, const struct http_request *http)
{
    struct buf scratch = {0};
    struct span version = js_text(meta->version, &scratch);
    struct span header = http != NULL ? http_field(http, "MCP-Protocol-Version") : SPAN_NONE;
    bool is_modern = !is_legacy(version) || span_is(method, "server/discover") ||
                     span_is(method, "subscriptions/listen") ||
                     (!is_legacy(header) && !span_is(method, "initialize"));
    if (is_modern) {
        check_modern(refusal, version, header, meta, http != NULL);
        if (http != NULL)
            check_routing(refusal, method, params, http);
        if (is_removed(method))
            refuse(refusal, RPC_UNKNOWN_METHOD, "revision " MCP_MODERN " has no method %.*s",
                   SPAN_ARG(method));
    }
    buf_free(&scratch);
    return is_modern ? ERA_MODERN : ERA_LEGACY;
}

struct param_check {
    struct refusal *refusal;
    const struct http_request *http;
};

static void check_param(void *context, struct span name, struct span value)
{
    struct param_check *check = context;
    char *header = xformat("Mcp-Param-%.*s", SPAN_ARG(name));
    check_header(check->refusal, check->http, header, value);
    free(header);
}

void revision_check_params(struct refusal *refusal, const struct endpoint *endpoint,
                           struct span arguments, const struct http_request *http)
{
    mcp_header_each_param(endpoint->input_schema, arguments, check_param,
                          &(struct param_check){refusal, http});
}
