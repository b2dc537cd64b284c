#include "tests/unit/core/fake_upstream.h"

#include <assert.h>

struct upstream_call *
upstream_call(struct upstream *upstream, const struct upstream_request *request,
              const struct upstream_listener *listener,
              void (*on_reply)(void *context, const struct upstream_reply *reply), void *context)
{
    assert(upstream->count < FAKE_CALLS_MAX);
    struct upstream_call *call = xmalloc(sizeof *call);
    *call = (struct upstream_call){.upstream = upstream,
                                   .method = span_dup(request->method),
                                   .params = span_dup(request->params),
                                   .is_urgent = request->urgent,
                                   .listener = listener,
                                   .on_reply = on_reply,
                                   .context = context};
    upstream->total++;
    return upstream->calls[upstream->count++] = call;
}

static void forget(struct upstream_call *call)
{
    struct upstream *upstream = call->upstream;
    size_t kept = 0;
    for (size_t i = 0; i < upstream->count; i++)
        if (upstream->calls[i] != call)
            upstream->calls[kept++] = upstream->calls[i];
    assert(kept + 1 == upstream->count);
    upstream->count = kept;
    free(call->method);
    free(call->params);
    free(call);
}

void upstream_cancel(struct upstream_call *call)
{
    call->upstream->cancelled++;
    forget(call);
}

void upstream_set_deadline(struct upstream_call *call, uint64_t deadline_ms)
{
    (void)call, (void)deadline_ms;
}

bool upstream_caller_left(struct upstream_call *call)
{
    (void)call;
    return false;
}

bool upstream_let_linger(struct upstream_call *call)
{
    (void)call;
    return true;
}

struct upstream_status upstream_status(const struct upstream *upstream)
{
    static const struct incident never;
    return (struct upstream_status){
        .last_loss = &never, .usable = true, .running = upstream->count};
}

struct caller_state upstream_caller_state(struct upstream *upstream, const struct caller *caller)
{
    (void)upstream, (void)caller;
    return (struct caller_state){0};
}

uint64_t upstream_roots_changes(const struct upstream *upstream)
{
    (void)upstream;
    return 0;
}

void upstream_watch_resource(struct upstream *upstream, const struct caller *caller,
                             struct span uri)
{
    (void)upstream, (void)caller, (void)uri;
}

void upstream_restart(struct upstream *upstream)
{
    (void)upstream;
}

void upstream_announce_tools(struct upstream *upstream)
{
    (void)upstream;
}

static void send_reply(struct upstream *upstream, size_t index, struct upstream_reply reply)
{
    assert(index < upstream->count);
    struct upstream_call call = *upstream->calls[index];
    forget(upstream->calls[index]);
    reply.owner = blob_copy(reply.text);
    reply.text = reply.owner->bytes;
    reply.logged_trouble = reply.overlapped = upstream->logs_trouble;
    call.on_reply(call.context, &reply);
    blob_unref(reply.owner);
}

void fake_result(struct upstream *upstream, size_t index, const char *result)
{
    send_reply(upstream, index, (struct upstream_reply){REPLY_RESULT, span_of(result)});
}

void fake_tool_text(struct upstream *upstream, size_t index, const char *text)
{
    struct buf result = {0};
    buf_add_string(&result, "{\"content\":[{\"type\":\"text\",\"text\":");
    js_quote(&result, span_of(text));
    buf_add_string(&result, "}]}");
    fake_result(upstream, index, buf_string(&result));
    buf_free(&result);
}

void fake_failure(struct upstream *upstream, size_t index, int status)
{
    send_reply(upstream, index,
               (struct upstream_reply){REPLY_FAILURE, SPAN("down"), .status = status});
}

void fake_error(struct upstream *upstream, size_t index, int code)
{
    char *error = xformat("{\"code\":%d,\"message\":\"refused\"}", code);
    send_reply(upstream, index, (struct upstream_reply){REPLY_ERROR, span_of(error)});
    free(error);
}

void fake_ask_for_input(struct upstream *upstream, size_t index)
{
    const struct upstream_call *call = upstream->calls[index];
    call->listener->on_server_request(call->context, 1, SPAN("\"elicitation/create\""), SPAN("{}"));
}
