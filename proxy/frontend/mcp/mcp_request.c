#include "proxy/frontend/mcp/mcp_request.h"

#include "proxy/frontend/mcp/mcp_response.h"

enum { RPC_REQUEST_CANCELLED = -32800 }; /* MCP has no code for it; this is that of LSP */

/* Finishing */

/* Frees the request and the response. */
static void finish(struct mcp_request *r, struct rope *response, struct response_info info)
{
    struct channel *channel = r->channel;
    LIST_REMOVE(r, link);
    if (channel != NULL)
        LIST_REMOVE(r, channel_link);
    channel_respond(channel, r->batch, r->id, response, &info);

    if (response != NULL)
        rope_free(response);
    if (r->call.pipeline != NULL)
        call_end(&r->call);
    session_unref(r->session);
    blob_unref(r->message);
    blob_unref(r->identity);
    blob_unref(r->task_result.owner);
    buf_free(&r->refusal.message);
    buf_free(&r->refusal.data);
    buf_free(&r->method_text);
    buf_free(&r->name_text);
    buf_free(&r->query_text);
    free(r);
}

/* Before 2026-07-28 an error has no status of its own, and clients take 404 for a lost session. */
static int status_of(enum era era, int code)
{
    if (era == ERA_LEGACY)
        return 200;
    if (code == RPC_UNKNOWN_METHOD)
        return 404;
    return code <= RPC_HEADER_MISMATCH && code >= RPC_UNSUPPORTED_VERSION ? 400 : 200;
}

static void fail(struct mcp_request *r, int status, int code, struct span message)
{
    struct rope response = {0};
    response_write_error(&response, r->id, code, message, SPAN_NONE);
    finish(r, &response, (struct response_info){.status = status});
}

void request_cancel(struct mcp_request *r)
{
    if (r->channel != NULL && r->channel->needs_response)
        fail(r, 200, RPC_REQUEST_CANCELLED, SPAN("the request was cancelled"));
    else
        finish(r, NULL, (struct response_info){0});
}

static void refuse(struct mcp_request *r)
{
    const struct refusal *refusal = &r->refusal;
    struct rope response = {0};
    response_write_error(&response, r->id, refusal->code, buf_span(&refusal->message),
                         buf_span(&refusal->data));
    finish(r, &response,
           (struct response_info){.status = refusal->code == RPC_UNKNOWN_METHOD ? 404 : 400});
}

/* Messages from the upstream during a request */

static bool send_to_client(struct mcp_request *r, struct rope *message)
{
    bool is_sent = (r->channel != NULL && r->channel->send(r->channel, message)) ||
                   (r->era == ERA_LEGACY && session_send(r->session, message));
    rope_free(message);
    return is_sent;
}

static void on_notification(void *context, struct span method, struct span params)
{
    struct mcp_request *r = context;
    struct buf ours = {0};
    if (!client_may_hear(client_of(r->credential), method, params))
        return;
    /* The progress of a task comes with the token of the request that started it. */
    if (js_is(method, "notifications/progress") &&
        (r->progress_token.n > 0 || !span_is(r->method, "tasks/result"))) {
        if (r->progress_token.n == 0)
            return;
        rpc_set_member(&ours, params, "progressToken", r->progress_token);
    } else if (r->is_subscription) {
        rpc_set_meta(&ours, params, META_SUBSCRIPTION, r->id);
    }
    struct rope message = {0};
    rpc_write_request(&message.text, SPAN_NONE, method, ours.n > 0 ? buf_span(&ours) : params);
    send_to_client(r, &message);
    buf_free(&ours);
}

static bool on_server_request(void *context, uint64_t request_id, struct span method,
                              struct span params)
{
    struct mcp_request *r = context;
    if (r->session == NULL)
        return false;
    struct rope message = {0};
    response_write_server_request(&message, request_id, method, params);
    return send_to_client(r, &message);
}

static const struct upstream_listener listener = {on_notification, on_server_request};

static void start(struct mcp_request *r, void (*done)(struct call *call))
{
    r->call.request.client = client_of(r->credential);
    r->call.request.listener = &listener;
    r->call.request.context = r;
    r->call.done = done;
    if (call_start(&r->mcp->core->pipeline, &r->call))
        done(&r->call);
}

/* Tool calls */

static void on_tool_answered(struct call *call)
{
    struct mcp_request *r = CONTAINER_OF(call, struct mcp_request, call);
    const struct served *served = &call->served;
    if (r->refusal.code != 0) {
        refuse(r);
        return;
    }
    struct response_info info = {.status = served->denial != 0 ? served->denial : 200,
                                 .served = served};
    struct rope response = {0};
    if (served->refused) {
        struct buf scratch = {0};
        struct span error = served->response->answer.payload;
        response_write_error(&response, r->id, RPC_INVALID_PARAMS,
                             js_text(js_get(error, "message"), &scratch), js_get(error, "details"));
        buf_free(&scratch);
    } else if (served->response != NULL) {
        response_write_tool_result(&response, r->id, r->era, served, r->task);
    } else if (served->passed->kind == REPLY_ERROR) {
        info.status =
            status_of(r->era, response_write_passed_error(&response, r->id, r->era, r->method,
                                                          served->passed->text));
    } else {
        response_write_result(&response, r->id, r->task.n > 0 ? r->task : served->passed->text);
    }
    finish(r, &response, info);
}

static bool check_param_headers(struct call *call, const struct endpoint *endpoint)
{
    struct mcp_request *r = CONTAINER_OF(call, struct mcp_request, call);
    if (endpoint != NULL && endpoint->has_param_headers)
        revision_check_params(&r->refusal, endpoint, call->request.arguments, r->channel->http);
    return r->refusal.code == 0;
}

static bool read_options(struct mcp_request *r, struct span object, struct buf *why)
{
    if (object.n > 0 && js_type(object) != JS_OBJECT)
        buf_add_string(why, META_OPTIONS " must be an object");
    struct buf name = {0}, text = {0};
    for (struct js_walk w = js_members(object); why->n == 0 && js_next(&w);) {
        struct buf *scratch = js_is(w.name, "query") ? &r->query_text : &text;
        if (js_type(w.value) != JS_NULL)
            call_option_set(&r->call.request.options, js_text(w.name, &name),
                            js_type(w.value) == JS_STRING ? js_text(w.value, scratch) : w.value,
                            why);
    }
    buf_free(&name);
    buf_free(&text);
    return why->n == 0;
}

static void start_tool_call(struct mcp_request *r, const struct span *params)
{
    struct span arguments = params[PARAM_ARGUMENTS];
    if (js_type(params[PARAM_NAME]) != JS_STRING) {
        fail(r, 200, RPC_INVALID_PARAMS, SPAN("params.name must be a string"));
        return;
    }
    if (js_type(arguments) > JS_NULL && js_type(arguments) != JS_OBJECT) {
        fail(r, 200, RPC_INVALID_PARAMS, SPAN("params.arguments must be an object"));
        return;
    }
    struct call *call = &r->call;
    call->request.name = js_text(params[PARAM_NAME], &r->name_text);
    call->request.arguments = js_type(arguments) == JS_OBJECT ? arguments : SPAN_NONE;
    call->prepare = r->era == ERA_MODERN && r->channel->http != NULL ? check_param_headers : NULL;
    start(r, on_tool_answered);
}

/* Everything else */

static void finish_passthrough(struct mcp_request *r, const struct upstream_reply *reply)
{
    const struct served *served = &r->call.served;
    struct response_info info = {.status = 200};
    struct rope response = {0};
    if (reply->kind == REPLY_RESULT && r->is_initialize) {
        response_write_initialized(&response, r->id, r->session->revision, reply->text);
        info.session_id = r->session->id;
    } else if (reply->kind == REPLY_RESULT) {
        struct upstream_reply shown = *reply;
        struct buf list = {0};
        struct blob *filtered = NULL;
        if (client_filter_list(client_of(r->credential), r->method, reply->text, &list)) {
            shown.owner = filtered = blob_take(&list);
            shown.text = filtered->bytes;
        }
        response_write_passthrough(&response, r->id, &r->call, &shown);
        blob_unref(filtered);
        info.served = method_has_cache_hints(r->method) ? served : NULL;
    } else if (reply->kind == REPLY_ERROR) {
        info.status = status_of(
            r->era, response_write_passed_error(&response, r->id, r->era, r->method, reply->text));
    } else {
        char *data = xformat("{\"status\":%d}", reply->status);
        response_write_error(&response, r->id, RPC_INTERNAL_ERROR, reply->text, span_of(data));
        free(data);
        info = (struct response_info){.status = reply->status < 500 ? reply->status : 200,
                                      .served = served};
    }
    finish(r, &response, info);
}

static const struct upstream_task *find_task(const struct mcp_request *r, struct span id)
{
    return upstream_find_task(r->mcp->core->upstream, &r->call.request.caller, id);
}

/* A task that is not remembered is refused to clients that have an `allow` list. */
static bool is_own_task(const struct mcp_request *r, struct span id)
{
    const struct client *client = client_of(r->credential);
    const struct upstream_task *task = find_task(r, id);
    if (task == NULL)
        return !client_is_restricted(client);
    return task->client_id == client->id && client_may_call(client, task->tool);
}

/* Every member of a name is checked, since the upstream may read another of two than we would. */
static bool names_only_own_tasks(const struct mcp_request *r, struct span object)
{
    for (struct js_walk w = js_members(object); js_next(&w);) {
        if ((js_is(w.name, "taskId") && !is_own_task(r, w.value)) ||
            (js_is(w.name, "notifications") && !names_only_own_tasks(r, w.value)))
            return false;
        for (struct js_walk id = js_elements(js_is(w.name, "taskIds") ? w.value : SPAN_NONE);
             js_next(&id);)
            if (!is_own_task(r, id.value))
                return false;
    }
    return true;
}

static bool may_reach_tasks(const struct mcp_request *r, struct span params)
{
    return client_of(r->credential) == NULL ||
           (!span_starts(r->method, "tasks/") && !span_is(r->method, "subscriptions/listen")) ||
           names_only_own_tasks(r, params);
}

/* A task's result is normalized like any tool result, but not cached. False for other replies. */
static bool serve_task_result(struct mcp_request *r, const struct upstream_reply *reply)
{
    if (reply->kind != REPLY_RESULT)
        return false;
    struct span result = span_is(r->method, "tasks/get")      ? js_get(reply->text, "result")
                         : span_is(r->method, "tasks/result") ? reply->text
                                                              : SPAN_NONE;
    if (js_type(result) != JS_OBJECT)
        return false;
    const struct upstream_task *task = find_task(r, js_get(r->call.request.params, "taskId"));
    if (task == NULL || task->tool.n == 0)
        return false;
    buf_add(&r->name_text, task->tool);
    r->task_result = (struct upstream_reply){REPLY_RESULT, result, blob_ref(reply->owner)};
    r->task = result.p != reply->text.p ? reply->text : SPAN_NONE;
    r->call.done = on_tool_answered;
    if (call_continue_as_task(&r->call, buf_span(&r->name_text), &r->task_result))
        on_tool_answered(&r->call);
    return true;
}

static void on_passthrough_answered(struct call *call)
{
    struct mcp_request *r = CONTAINER_OF(call, struct mcp_request, call);
    const struct upstream_reply *reply = call->served.passed;
    if (serve_task_result(r, reply))
        return;
    /* While the upstream is down, a minimal answer lets the client connect and get cache hits. */
    bool needs_fallback = reply->kind == REPLY_FAILURE && reply->status > 502 &&
                          span_is(call->request.method, "server/discover");
    struct upstream_reply fallback = {.text = SPAN("{\"capabilities\":{\"tools\":{}}}")};
    finish_passthrough(r, needs_fallback ? &fallback : reply);
}

void request_end_subscription(struct mcp_request *r)
{
    finish_passthrough(r, &(struct upstream_reply){.text = SPAN("{}")});
}

static void start_passthrough(struct mcp_request *r)
{
    r->is_subscription = span_is(r->method, "subscriptions/listen");
    r->call.request.method = r->is_initialize ? SPAN("server/discover") : r->method;
    if (r->is_initialize)
        r->call.request.params = SPAN_NONE;
    start(r, on_passthrough_answered);
}

/* Starting */

/* A client that asks for a revision that we lack is offered the newest with an `initialize`. */
static bool open_session(struct mcp_request *r, struct span params)
{
    struct span requested = js_text(js_get(params, "protocolVersion"), &r->name_text);
    enum revision revision;
    if (requested.p == NULL || r->batch != NULL) {
        fail(r, 200, RPC_INVALID_PARAMS,
             SPAN("initialize needs the string params.protocolVersion, and cannot be in a batch"));
        return false;
    }
    if (!revision_find(requested, &revision) || revision == REV_2026_07_28)
        revision = REV_2025_11_25;
    struct session *session =
        session_new(r->mcp, client_of(r->credential), blob_span(r->identity), revision,
                    js_get(params, "capabilities"), js_get(params, "clientInfo"));
    if (session == NULL) {
        fail(r, 503, RPC_INTERNAL_ERROR, SPAN("more sessions are in use than max_sessions allows"));
        return false;
    }
    session_attach(r->channel, session);
    return true;
}

struct caller request_caller(const struct session *session, const struct blob *identity)
{
    struct caller caller = {.era = ERA_LEGACY, .headers = blob_span(identity)};
    if (session != NULL) {
        caller.capabilities = session->capabilities;
        caller.info = session->info;
        caller.session = session->upstream;
    }
    return caller;
}

static struct caller identify(struct mcp_request *r, const struct request_meta *meta)
{
    if (r->era == ERA_MODERN)
        return (struct caller){.era = ERA_MODERN,
                               .headers = blob_span(r->identity),
                               .capabilities = meta->capabilities,
                               .info = meta->info,
                               .log_level = meta->log_level};
    r->session = session_ref(r->channel->session);
    return request_caller(r->session, r->identity);
}

static void dispatch(struct mcp_request *r, struct span all_params, const struct span *params,
                     const struct request_meta *meta)
{
    r->call.request.caller = identify(r, meta);
    const struct client *client = client_of(r->credential);
    r->call.request.caller.client_id = client != NULL ? client->id : 0;
    r->call.request.params = all_params;
    r->call.request.meta = params[PARAM_META];
    r->call.request.has_plain_meta = !meta->has_others;
    r->call.request.cache_use = r->channel->cache_use;
    /* A task, and a retry that carries input, are the caller's own. */
    for (size_t i = PARAM_TASK; i < PARAMS; i++)
        if (js_type(params[i]) > JS_NULL && r->call.request.cache_use != CACHE_NO_STORE)
            r->call.request.cache_use = CACHE_BYPASS;
    struct buf why = {0};
    if (!read_options(r, meta->options, &why)) {
        fail(r, 200, RPC_INVALID_PARAMS, buf_span(&why));
    } else if (span_is(r->method, "tools/call")) {
        start_tool_call(r, params);
    } else if (span_is(r->method, "ping")) {
        struct rope response = {0};
        response_write_result(&response, r->id, SPAN("{}"));
        finish(r, &response, (struct response_info){.status = 200});
    } else if (!may_reach_tasks(r, all_params)) {
        fail(r, 200, RPC_INVALID_PARAMS, SPAN("this client has no such task"));
    } else if (!client_may_request(client_of(r->credential), r->method, all_params)) {
        client_log_refusal(client_of(r->credential), "`allow` does not cover its %.*s",
                           (int)(r->method.n < 64 ? r->method.n : 64), r->method.p);
        fail(r, 200, RPC_INVALID_PARAMS, SPAN("not found among what this client may use"));
    } else {
        start_passthrough(r);
    }
    buf_free(&why);
}

void client_message_read(struct client_message *message, struct span value)
{
    static const char *const names[PARAMS] = {"_meta", "name",           "arguments",
                                              "task",  "inputResponses", "requestState"};
    static const char *const meta_names[] = {META_VERSION,   META_CAPABILITIES, META_CLIENT_INFO,
                                             META_LOG_LEVEL, "progressToken",   META_OPTIONS};
    struct span v[COUNT(meta_names)];
    struct js_pick meta = {meta_names, v, COUNT(v)};
    struct js_pick params = {names, message->params, PARAMS, &meta, PARAM_META};
    message->rpc = rpc_read_with(value, &params);
    message->repeated = params.repeated;
    message->meta = (struct request_meta){v[0], v[1], v[2], v[3], v[4], v[5], meta.has_others};
}

void request_start(struct channel *channel, struct batch *batch, struct blob *text,
                   const struct client_message *message)
{
    struct mcp_request *r = xmalloc(sizeof *r);
    *r = (struct mcp_request){.mcp = channel->mcp,
                              .channel = channel,
                              .credential = channel->credential,
                              .batch = batch,
                              .message = blob_ref(text),
                              .identity = blob_ref(channel->identity),
                              .id = message->rpc.id};
    r->method = js_text(message->rpc.method, &r->method_text);
    LIST_INSERT_HEAD(&r->mcp->requests, r, link);
    LIST_INSERT_HEAD(&channel->requests, r, channel_link);
    channel->had_request = true;

    const struct span *params = message->params;
    struct request_meta meta = message->meta;
    r->era = revision_check(&r->refusal, r->method, message->rpc.params, &meta, channel->http);
    r->is_initialize = span_is(r->method, "initialize");
    if (js_type(meta.progress_token) == JS_STRING || js_type(meta.progress_token) == JS_NUMBER)
        r->progress_token = meta.progress_token;

    if (r->refusal.code != 0)
        refuse(r);
    else if (message->repeated != NULL)
        fail(r, 200, RPC_INVALID_PARAMS, SPAN("params has a duplicate member name"));
    else if (!r->is_initialize || open_session(r, message->rpc.params))
        dispatch(r, message->rpc.params, params, &meta);
}
