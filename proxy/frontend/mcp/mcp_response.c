#include "proxy/frontend/mcp/mcp_response.h"

#include <sys/param.h>

#include "normalize/conform.h"
#include "proxy/core/call.h"

#define OUR_INFO "{\"name\":\"ergo-mcp-proxy\",\"version\":\"" PROJECT_VERSION "\"}"

enum { RPC_URL_ELICITATION_REQUIRED = -32042 }; /* 2025-11-25 only */

static void open_response(struct buf *out, struct span id, struct span member)
{
    buf_add(out, SPAN("{\"jsonrpc\":\"2.0\",\"id\":"));
    buf_add(out, id.n > 0 ? id : SPAN("null"));
    buf_add(out, member);
}

/* Errors */

void response_write_error(struct rope *out, struct span id, int code, struct span message,
                          struct span data)
{
    open_response(&out->text, id, SPAN(",\"error\":"));
    rpc_write_error(&out->text, code, message, data);
    buf_add_char(&out->text, '}');
}

/* The Python SDK has one answer for a request that fits none of its types, whatever is wrong. */
static bool means_unknown_method(struct span method, struct span error)
{
    static const char *const families[] = {"tools/", "resources/", "prompts/", "completion/",
                                           "tasks/"};
    for (size_t i = 0; i < COUNT(families); i++)
        if (span_starts(method, families[i]))
            return false;
    return js_is(js_get(error, "message"), "Invalid request parameters");
}

static int64_t code_in_era(int64_t code, enum era era, struct span method, struct span error)
{
    if (era == ERA_LEGACY) {
        bool is_not_found = code == RPC_INVALID_PARAMS && span_is(method, "resources/read") &&
                            js_get(js_get(error, "data"), "uri").p != NULL;
        return is_not_found ? RPC_RESOURCE_NOT_FOUND : code;
    }
    if (code == RPC_INVALID_PARAMS && means_unknown_method(method, error))
        return RPC_UNKNOWN_METHOD;
    if (code == RPC_RESOURCE_NOT_FOUND)
        return RPC_INVALID_PARAMS;
    return code == RPC_URL_ELICITATION_REQUIRED ? RPC_INTERNAL_ERROR : code;
}

int response_write_passed_error(struct rope *out, struct span id, enum era era, struct span method,
                                struct span error)
{
    int64_t given = 0;
    js_to_int(js_get(error, "code"), &given);
    int64_t code = code_in_era(given, era, method, error);
    open_response(&out->text, id, SPAN(",\"error\":"));
    if (code == given) {
        buf_add(&out->text, error);
    } else {
        char *number = xformat("%d", (int)code);
        rpc_set_member(&out->text, error, "code", span_of(number));
        free(number);
    }
    buf_add_char(&out->text, '}');
    return (int)code;
}

/* Results */

#define META_LEFT_OUT "ergo-mcp-proxy/meta"
#define META_AGE "ergo-mcp-proxy/age-seconds"

void response_write_result(struct rope *out, struct span id, struct span result)
{
    open_response(&out->text, id, SPAN(",\"result\":"));
    buf_add(&out->text, result);
    buf_add_char(&out->text, '}');
}

/* `opening` closes the string before, and opens this member's. A token needs no escapes. */
static void add_token(struct buf *out, struct span opening, const char *token)
{
    if (token == NULL || token[0] == '\0')
        return;
    buf_add(out, opening);
    buf_add_string(out, token);
}

/* Sends a response's body by reference, with what differs by caller and by the moment in between.
 */
struct splice {
    struct rope *out;
    const struct cached_response *response;
    size_t sent; /* bytes of the body */
    struct span note;
};

static void send_up_to(struct splice *s, size_t end)
{
    struct span body = s->response->parts[PART_BODY];
    if (end > s->sent)
        rope_refer(s->out, (struct span){body.p + s->sent, end - s->sent}, s->response->owner);
    s->sent = MAX(s->sent, end);
}

static bool ends_with_block(struct span content)
{
    return content.n > 0 && content.p[content.n - 1] != '[';
}

/* The note is the last block, so that the upstream's blocks keep their places. The brackets set it
 * apart where a client joins the blocks. */
static void splice_block(struct splice *s, bool in_brackets)
{
    struct span body = s->response->parts[PART_BODY];
    struct buf *text = &s->out->text;
    size_t end = s->response->layout.content_end;
    if (s->note.n == 0 || (end == 0 && js_get(s->response->members, "content").n > 0))
        return;
    send_up_to(s, end > 0 ? end : body.n - strlen("}}"));
    if (end == 0)
        buf_add(text, SPAN(",\"content\":["));
    else if (ends_with_block(span_trim((struct span){body.p, end})))
        buf_add_char(text, ',');
    buf_add(text, SPAN("{\"type\":\"text\",\"text\":\""));
    buf_add(text, in_brackets ? SPAN("[") : SPAN_NONE);
    buf_add(text, s->note);
    buf_add(text, in_brackets ? SPAN("]\"}") : SPAN("\"}"));
    buf_add(text, end == 0 ? SPAN("]") : SPAN_NONE);
}

/* Some clients show a model nothing but structuredContent, so the note is its first member too.
 * Before 2026-07-28 it has to be an object, so any other value is put into one. */
static void splice_structured(struct splice *s, struct span json, enum era era, bool takes_note)
{
    const struct response_layout *at = &s->response->layout;
    struct buf *text = &s->out->text;
    if (js_type(json) == JS_OBJECT && s->note.n > 0 && takes_note) {
        send_up_to(s, at->json_at);
        s->sent += conform_open_note(text, json, s->note);
    } else if (js_type(json) > JS_NULL && js_type(json) != JS_OBJECT && era == ERA_LEGACY) {
        struct span wrapper = SPAN("{\"result\":");
        send_up_to(s, at->json_at);
        buf_add(text,
                span_after(wrapper, s->note.n > 0 ? conform_open_note(text, wrapper, s->note) : 0));
        send_up_to(s, at->json_at + at->json_size);
        buf_add_char(text, '}');
    }
}

/* The one place where notes join a result that does not state them itself. */
static void write_body(struct rope *out, enum era era, const struct served *served)
{
    const struct cached_response *response = served->response;
    const struct response_layout *at = &response->layout;
    struct span body = response->parts[PART_BODY];
    struct span json = {body.p + at->json_at, at->json_size};
    struct buf note = {0};
    notes_write(&note, &served->added);
    struct splice s = {out, response, strlen("{"), buf_span(&note)};
    if (js_type(json) == JS_NULL && era == ERA_LEGACY)
        s.sent = at->json_at + at->json_size; /* it is the first member, and is left out */
    else if (!span_starts(body, "{}"))
        buf_add_char(&out->text, ',');

    bool is_block_first = at->content_end > 0 && at->content_end < at->json_at;
    if (is_block_first)
        splice_block(&s, served->added.cached);
    splice_structured(&s, json, era, served->takes_note);
    if (!is_block_first)
        splice_block(&s, served->added.cached);
    send_up_to(&s, body.n);
    buf_free(&note);
}

/* What varies comes first, so that the stored bytes run unbroken to the end of the message. */
void response_write_tool_result(struct rope *out, struct span id, enum era era,
                                const struct served *served, struct span task)
{
    const struct cached_response *response = served->response;
    struct buf *text = &out->text;
    buf_room(text, 512);
    open_response(text, id, SPAN(",\"result\":{"));
    if (task.n > 0) {
        js_add_members(text, task, (const char *[]){"result", NULL});
        js_add_member(text, "result", SPAN("{"));
    }
    buf_add(text, era == ERA_MODERN ? SPAN("\"resultType\":\"complete\",\"_meta\":{")
                                    : SPAN("\"_meta\":{"));
    js_add_members(text, response->meta,
                   (const char *[]){META_CACHE, META_KEY, META_DETAIL, META_NOT_STORED,
                                    META_SUSPECT, META_LEFT_OUT, META_AGE, NULL});
    js_add_member(text, META_LEFT_OUT, response->left_out);
    if (served->outcome == OUTCOME_STALE) {
        js_comma(text);
        buf_add(text, SPAN("\"" META_AGE "\":"));
        buf_add_uint(text, served->notes.age_s);
    }
    js_comma(text);
    buf_add(text, SPAN("\"" META_CACHE "\":\""));
    buf_add_string(text, outcome_name(served->outcome));
    add_token(text, SPAN("\",\"" META_KEY "\":\""), served->key);
    add_token(text, SPAN("\",\"" META_DETAIL "\":\""), served->detail);
    add_token(text, SPAN("\",\"" META_NOT_STORED "\":\""), served->not_stored);
    add_token(text, SPAN("\",\"" META_SUSPECT "\":\""), served->notes.suspect);
    buf_add(text, SPAN("\"}"));

    write_body(out, era, served);
    if (task.n > 0)
        buf_add_char(text, '}');
}

/* A reload can change the tool list, whatever the upstream says of its own. */
static void write_capabilities(struct buf *out, struct span description)
{
    struct span capabilities = js_get(description, "capabilities");
    struct span tools = js_get(capabilities, "tools");
    struct buf ours = {0};
    if (tools.p != NULL)
        rpc_set_member(&ours, tools, "listChanged", SPAN("true"));
    js_comma(out);
    buf_add_string(out, "\"capabilities\":");
    rpc_set_member(out, capabilities, "tools", buf_span(&ours));
    buf_free(&ours);
}

static struct span server_info_of(struct span description)
{
    struct span info = js_get(js_get(description, "_meta"), META_SERVER_INFO);
    return js_type(info) == JS_OBJECT ? info : SPAN(OUR_INFO);
}

void response_write_initialized(struct rope *out, struct span id, enum revision revision,
                                struct span description)
{
    struct buf *text = &out->text;
    open_response(text, id, SPAN(",\"result\":"));
    buf_printf(text, "{\"protocolVersion\":\"%s\"", revision_name(revision));
    write_capabilities(text, description);
    js_add_member(text, "serverInfo", server_info_of(description));
    struct buf meta = {0};
    rpc_set_member(&meta, js_get(description, "_meta"), META_SERVER_INFO, SPAN_NONE);
    js_add_member(text, "_meta", js_is_empty(buf_span(&meta)) ? SPAN_NONE : buf_span(&meta));
    buf_free(&meta);
    js_add_members(text, description,
                   (const char *[]){"protocolVersion", "capabilities", "serverInfo", "_meta",
                                    "supportedVersions", "resultType", "ttlMs", "cacheScope",
                                    NULL});
    buf_add_string(text, "}}");
}

static void write_description(struct buf *out, struct span description)
{
    write_capabilities(out, description);
    buf_add_string(out, ",\"supportedVersions\":");
    revision_write_all(out);
    buf_add_string(out, ",\"_meta\":");
    rpc_set_member(out, js_get(description, "_meta"), META_SERVER_INFO,
                   server_info_of(description));
}

/* The client may cache the result for what remains of the upstream's ttlMs. */
static void write_cache_hints(struct buf *out, const struct call *call, struct span ttl,
                              struct span scope)
{
    int64_t ttl_ms = 0;
    js_to_int(ttl, &ttl_ms);
    bool is_public =
        js_is(scope, "public") && !config_needs_key(call->request.policy->settings->config);
    js_comma(out);
    buf_add_string(out, "\"ttlMs\":");
    buf_add_uint(out, ttl_ms > 0 && (uint64_t)ttl_ms > call->served.age_ms
                          ? (uint64_t)ttl_ms - call->served.age_ms
                          : 0);
    js_add_member(out, "cacheScope", is_public ? SPAN("\"public\"") : SPAN("\"private\""));
}

/* Whether response_write_passthrough() writes this member itself. */
static bool is_rewritten(const struct call *call, struct span name)
{
    static const char *const hints[] = {"ttlMs", "cacheScope"};
    static const char *const description[] = {"capabilities", "supportedVersions", "_meta"};
    return js_is(name, "resultType") ||
           (method_has_cache_hints(call->request.method) &&
            js_is_among(name, hints, COUNT(hints))) ||
           (span_is(call->request.method, "server/discover") &&
            js_is_among(name, description, COUNT(description))) ||
           (span_is(call->request.method, "tools/list") && js_is(name, "tools")) ||
           (span_is(call->request.method, "subscriptions/listen") && js_is(name, "_meta"));
}

static void write_tools(struct buf *out, const struct call *call, struct span page,
                        struct span next_cursor)
{
    struct buf tools = {0};
    js_comma(out);
    buf_add_string(out, "\"tools\":");
    registry_present(call->pipeline->registry, call->request.client,
                     call->request.caller.era == ERA_LEGACY ? &tools : out, page,
                     js_type(next_cursor) != JS_STRING);
    if (tools.n > 0)
        legacy_write_tools(out, buf_span(&tools));
    buf_free(&tools);
}

void response_write_passthrough(struct rope *out, struct span id, const struct call *call,
                                const struct upstream_reply *reply)
{
    enum { TOOLS = 3, NEXT_CURSOR };
    static const char *const names[] = {"resultType", "ttlMs", "cacheScope", "tools", "nextCursor"};
    struct span result = reply->text, v[COUNT(names)];
    struct buf *text = &out->text;
    rpc_pick(result, names, v, COUNT(names));
    bool is_complete = js_type(v[0]) != JS_STRING || js_is(v[0], "complete");

    open_response(text, id, SPAN(",\"result\":{"));
    if (call->request.caller.era == ERA_MODERN || !is_complete)
        js_add_member(text, "resultType", is_complete ? SPAN("\"complete\"") : v[0]);
    if (call->request.caller.era == ERA_MODERN && is_complete &&
        method_has_cache_hints(call->request.method))
        write_cache_hints(text, call, v[1], v[2]);
    for (struct js_walk w = js_members(result); js_next(&w);) {
        if (!is_rewritten(call, w.name)) {
            js_comma(text);
            buf_printf(text, "%.*s:", SPAN_ARG(w.name));
            rope_refer(out, w.value, reply->owner);
        }
    }
    if (span_is(call->request.method, "server/discover")) {
        write_description(text, result);
    } else if (span_is(call->request.method, "tools/list")) {
        write_tools(text, call, v[TOOLS], v[NEXT_CURSOR]);
    } else if (span_is(call->request.method, "subscriptions/listen")) {
        js_comma(text);
        buf_add_string(text, "\"_meta\":");
        rpc_set_member(text, js_get(result, "_meta"), META_SUBSCRIPTION, id);
    }
    buf_add_string(text, "}}");
}

void response_write_server_request(struct rope *out, uint64_t request_id, struct span method,
                                   struct span params)
{
    struct buf id = {0};
    buf_add_uint(&id, request_id);
    rpc_write_request(&out->text, buf_span(&id), method, params);
    buf_free(&id);
}
