#include "proxy/rpc/message.h"

const char *rpc_pick(struct span object, const char *const *names, struct span *values,
                     size_t count)
{
    struct js_pick pick = {names, values, count};
    js_pick(&pick, object);
    return pick.repeated;
}

static bool is_id(struct span id)
{
    return js_type(id) == JS_STRING || js_type(id) == JS_NUMBER;
}

static const char *fault_of(const struct rpc_message *m, struct span version)
{
    if (!js_is(version, "2.0"))
        return "a message must be an object with \"jsonrpc\": \"2.0\"";
    if (m->method.p == NULL) {
        if (m->result.p == NULL && js_type(m->error) != JS_OBJECT)
            return "a message must have a method, a result or an error";
        return NULL;
    }
    if (js_type(m->method) != JS_STRING)
        return "the method must be a string";
    if (m->id.p != NULL && !is_id(m->id))
        return "the id must be a string or a number";
    if (m->params.p != NULL && js_type(m->params) != JS_OBJECT)
        return "params must be an object";
    return NULL;
}

struct rpc_message rpc_read_with(struct span value, struct js_pick *params)
{
    static const char *const names[] = {"jsonrpc", "id", "method", "params", "result", "error"};
    struct span v[COUNT(names)];
    struct js_pick pick = {names, v, COUNT(names), .inner = params, .inner_index = 3};
    js_pick(&pick, value);
    for (size_t i = 3; i < COUNT(names); i++) {
        if (js_type(v[i]) == JS_NULL && (i != 4 || js_type(v[5]) == JS_OBJECT))
            v[i] = SPAN_NONE; /* some libraries write an unused member as null */
    }
    struct rpc_message m = {
        .id = v[1], .method = v[2], .params = v[3], .result = v[4], .error = v[5]};
    m.fault = pick.repeated != NULL ? "a member of the message is repeated" : fault_of(&m, v[0]);
    if (m.fault != NULL)
        m.id = is_id(m.id) ? m.id : SPAN_NONE;
    else if (m.method.p == NULL)
        m.kind = RPC_RESPONSE;
    else
        m.kind = m.id.p != NULL ? RPC_REQUEST : RPC_NOTIFICATION;
    return m;
}

struct rpc_message rpc_read(struct span value)
{
    return rpc_read_with(value, NULL);
}

int64_t rpc_error_code(struct span error)
{
    int64_t code;
    return js_to_int(js_get(error, "code"), &code) ? code : 0;
}

void rpc_write_error(struct buf *out, int code, struct span message, struct span data)
{
    buf_printf(out, "{\"code\":%d,\"message\":", code);
    js_quote(out, message);
    js_add_member(out, "data", data);
    buf_add_char(out, '}');
}

void rpc_write_request(struct buf *out, struct span id, struct span method, struct span params)
{
    buf_add_string(out, "{\"jsonrpc\":\"2.0\"");
    js_add_member(out, "id", id);
    js_add_member(out, "method", method);
    js_add_member(out, "params", params);
    buf_add_char(out, '}');
}

void rpc_write_response(struct buf *out, struct span id, struct span result, struct span error)
{
    buf_add_string(out, "{\"jsonrpc\":\"2.0\"");
    js_add_member(out, "id", id);
    js_add_member(out, "result", result);
    js_add_member(out, "error", error);
    buf_add_char(out, '}');
}

bool rpc_is_complete(struct span result)
{
    static const char *const names[] = {"resultType", "task", "content"};
    struct span v[COUNT(names)];
    rpc_pick(result, names, v, COUNT(names));
    if (js_type(v[0]) == JS_STRING && !js_is(v[0], "complete"))
        return false;
    return js_get(v[1], "taskId").p == NULL || !js_is_empty(v[2]);
}

uint64_t issued_id(struct span json)
{
    if (js_type(json) == JS_STRING)
        json = js_parse((struct span){json.p + 1, json.n - 2}, JS_STRICT, NULL).value;
    int64_t number;
    return js_to_int(json, &number) && number > 0 ? (uint64_t)number : 0;
}

void rpc_set_member(struct buf *out, struct span object, const char *name, struct span value)
{
    buf_add_char(out, '{');
    js_add_members(out, object, (const char *[]){name, NULL});
    js_add_member(out, name, value);
    buf_add_char(out, '}');
}

void rpc_set_meta(struct buf *out, struct span object, const char *name, struct span value)
{
    struct buf meta = {0};
    rpc_set_member(&meta, js_get(object, "_meta"), name, value);
    rpc_set_member(out, object, "_meta", buf_span(&meta));
    buf_free(&meta);
}
