/* Carries requests for input between a client and an upstream of different eras. */
#include <inttypes.h>
#include <sodium.h>

#include "proxy/rpc/mcp_headers.h"
#include "proxy/upstream/call/features.h"
#include "proxy/upstream/session/capabilities.h"

/* A result with a state and no question asks to be called again, which is done after a pause. */
enum { RETRIES_MAX = 16, QUESTIONS_MAX = 64, PAUSE_MS = 100, URL_PAUSE_MS = 1000 };

struct input_bridge {
    struct upstream_call *call;

    /* For a legacy client. */
    unsigned retries;
    bool has_opened_url; /* the client was sent an elicitation in URL mode */
    size_t unanswered;
    struct buf members, responses; /* the next request's requestState and inputResponses */

    /* For a modern client: the key of the call while it is suspended, and otherwise "". */
    char request_state[49];
    struct table_node node;
};

static void make_bridge(struct upstream_call *call)
{
    if (call->input == NULL) {
        call->input = xcalloc(1, sizeof *call->input);
        call->input->call = call;
    }
}

/* A legacy client: an input_required result is put to it as requests, and once it has answered them
 * the call is sent again. */

static void count_down(struct upstream_call *call, uint64_t pause_ms)
{
    if (call->state == CALL_COLLECTING && --call->input->unanswered == 0)
        upstream_call_schedule(call, pause_ms, upstream_call_send);
}

/* The client's error is wrapped, or its "method not found" would seem to be about the call. */
static void fail(struct upstream_call *call, struct span error)
{
    struct buf scratch = {0};
    char *message = xformat("the upstream needs input that the client did not give: %.*s",
                            SPAN_ARG(js_text(js_get(error, "message"), &scratch)));
    upstream_call_reply_error(call, RPC_INTERNAL_ERROR, message);
    free(message);
    buf_free(&scratch);
}

static void on_input(struct recipient *to, struct span key, struct span result, struct span error)
{
    struct upstream_call *call = CONTAINER_OF(to, struct upstream_call, recipient);
    if (error.n > 0) {
        fail(call, error);
        return;
    }
    js_comma(&call->input->responses);
    buf_printf(&call->input->responses, "%.*s:%.*s", SPAN_ARG(key), SPAN_ARG(result));
    count_down(call, 0);
}

/* 2025-11-25 requires an elicitationId in URL mode, and 2026-07-28 has none. */
static struct span with_elicitation_id(struct span params, struct buf *scratch)
{
    uint8_t random[16];
    char id[2 * sizeof random + 1];
    randombytes_buf(random, sizeof random);
    buf_printf(scratch, "{\"elicitationId\":\"%s\"",
               sodium_bin2hex(id, sizeof id, random, sizeof random));
    js_add_members(scratch, params, NULL);
    buf_add_char(scratch, '}');
    return buf_span(scratch);
}

static void put_question(struct upstream_call *call, struct span key, struct span question)
{
    struct span method = js_get(question, "method"), params = js_get(question, "params");
    struct server_request *request =
        server_request_new(call->backend, key, &call->recipient, call->caller.session);
    request->on_input = on_input;
    call->input->unanswered++;
    struct buf scratch = {0};
    if (js_is(method, "elicitation/create") && js_is(js_get(params, "mode"), "url")) {
        call->input->has_opened_url = true;
        if (js_get(params, "elicitationId").n == 0)
            params = with_elicitation_id(params, &scratch);
    }
    if (js_type(method) != JS_STRING || (params.n > 0 && js_type(params) != JS_OBJECT))
        server_request_refuse(request, RPC_INTERNAL_ERROR,
                              "the upstream's request for input is malformed");
    else
        server_request_forward(request, method, params);
    buf_free(&scratch);
}

static void on_completion(struct upstream_call *call, const struct completion *completion)
{
    if (!completion->needs_input || call->caller.era != ERA_LEGACY || call->state != CALL_SENT)
        return;
    make_bridge(call);
    struct span result = completion->reply.text, requests = js_get(result, "inputRequests");
    size_t count = 0;
    for (struct js_walk w = js_members(requests); js_next(&w);)
        count++;
    /* A person takes a while at a URL, so only the call's timeout ends that wait. */
    bool awaits_person = count == 0 && call->input->has_opened_url && !call->recipient.has_left;
    call->input->retries += !awaits_person;
    if (call->input->retries > RETRIES_MAX || count > QUESTIONS_MAX) {
        struct failure failure = failure_of(FAILURE_BAD, "the upstream asks for input without end");
        upstream_call_fail(call, &failure);
        return;
    }
    upstream_call_wait(call, CALL_COLLECTING);
    call->input->members.n = call->input->responses.n = 0;
    js_add_member(&call->input->members, "requestState", js_get(result, "requestState"));
    call->input->unanswered = 1; /* until all are put */
    for (struct js_walk w = js_members(requests); call->state == CALL_COLLECTING && js_next(&w);)
        put_question(call, w.name, w.value);
    uint64_t pause_ms = awaits_person ? URL_PAUSE_MS : PAUSE_MS;
    count_down(call, count > 0 ? 0 : pause_ms);
}

static void before_send(struct upstream_call *call, struct outgoing *request, struct buf *scratch)
{
    if (call->input == NULL || call->input->retries == 0)
        return;
    buf_add_char(scratch, '{');
    buf_add(scratch, buf_span(&call->input->members));
    if (call->input->responses.n > 0) {
        js_add_member(scratch, "inputResponses", SPAN("{"));
        buf_printf(scratch, "%.*s}", SPAN_ARG(buf_span(&call->input->responses)));
    }
    js_add_members(scratch, call->params,
                   (const char *const[]){"requestState", "inputResponses", NULL});
    buf_add_char(scratch, '}');
    request->params = buf_span(scratch);
}

/* A modern client */

enum { SUSPENDED_MAX = 1024, SUSPENDED_MS = 5 * 60 * 1000 };

static bool takes_input(struct span method)
{
    return span_is(method, "tools/call") || span_is(method, "prompts/get") ||
           span_is(method, "resources/read");
}

static bool is_input_request(struct span method)
{
    return js_is(method, "sampling/createMessage") || js_is(method, "elicitation/create") ||
           js_is(method, "roots/list");
}

static void issue_state(struct upstream_call *call)
{
    make_bridge(call);
    uint8_t secret[sizeof call->input->request_state / 2];
    randombytes_buf(secret, sizeof secret);
    sodium_bin2hex(call->input->request_state, sizeof call->input->request_state, secret,
                   sizeof secret);
    table_add(&call->set->suspended, &call->input->node, span_of(call->input->request_state));
}

static void revoke_state(struct upstream_call *call)
{
    if (call->input->request_state[0] != '\0')
        table_remove(&call->set->suspended, &call->input->node);
    call->input->request_state[0] = '\0';
}

static bool add_questions(struct buf *out, const struct upstream_call *call)
{
    size_t before = out->n;
    const struct server_request *request;
    TAILQ_FOREACH (request, &call->set->backends->requests, entry) {
        if (request->call == &call->recipient) {
            js_comma(out);
            buf_printf(out, "\"%" PRIu64 "\":", request->number);
            buf_add(out, request->text->bytes);
        }
    }
    return out->n > before;
}

static void suspend_if_asked(struct upstream_call *call)
{
    if (call->state != CALL_SENT)
        return;
    if (call->set->suspended.count == SUSPENDED_MAX || call->recipient.has_left)
        server_requests_detach(call->set->backends, &call->recipient, false);
    struct buf result = {0};
    buf_add_string(&result, "{\"resultType\":\"input_required\",\"inputRequests\":{");
    if (!add_questions(&result, call)) {
        buf_free(&result);
        return;
    }
    issue_state(call);
    buf_printf(&result, "},\"requestState\":\"%s\"}", call->input->request_state);
    upstream_call_schedule(call, SUSPENDED_MS, upstream_cancel);
    upstream_call_suspend(call, buf_span(&result));
    buf_free(&result);
}

void input_suspend_add(struct upstream_call *call, struct server_request *request,
                       const struct rpc_message *message)
{
    if (!is_input_request(message->method) || !takes_input(call->method)) {
        server_request_refuse(request, RPC_UNKNOWN_METHOD,
                              "the client's protocol revision has no such request");
    } else if (!capabilities_cover(call->caller.capabilities, message->method, message->params)) {
        server_request_refuse(request, RPC_UNKNOWN_METHOD, CAPABILITY_UNDECLARED);
    } else if (call->recipient.has_left) {
        server_request_refuse(request, RPC_INTERNAL_ERROR, "the client has given up the call");
    } else {
        struct buf text = {0};
        buf_add_char(&text, '{');
        js_add_member(&text, "method", message->method);
        js_add_member(&text, "params", message->params);
        buf_add_char(&text, '}');
        request->text = blob_take(&text);
        if (call->state == CALL_SENT) /* later, so that requests sent together travel together */
            upstream_call_schedule(call, 0, suspend_if_asked);
    }
}

static bool is_same_text(struct span a, struct span b)
{
    struct buf x = {0}, y = {0};
    bool same = span_equal(js_text(a, &x), js_text(b, &y));
    buf_free(&x);
    buf_free(&y);
    return same;
}

static struct upstream_call *find_suspended(const struct upstream_calls *calls,
                                            const struct upstream_request *request)
{
    if (calls->suspended.count == 0 || request->caller->era != ERA_MODERN)
        return NULL;
    struct buf scratch = {0};
    struct table_node *node =
        table_find(&calls->suspended, js_text(js_get(request->params, "requestState"), &scratch));
    buf_free(&scratch);
    if (node == NULL)
        return NULL;
    struct upstream_call *call = CONTAINER_OF(node, struct input_bridge, node)->call;
    bool is_retry = call->caller.client_id == request->caller->client_id &&
                    span_equal(call->caller.headers, request->caller->headers) &&
                    span_equal(call->method, request->method) &&
                    is_same_text(mcp_header_name(call->method, call->params),
                                 mcp_header_name(request->method, request->params));
    return is_retry ? call : NULL;
}

/* What the client leaves unanswered is asked again. */
struct upstream_call *input_resume(struct upstream_calls *calls,
                                   const struct upstream_request *request)
{
    struct upstream_call *call = find_suspended(calls, request);
    if (call == NULL)
        return NULL;
    revoke_state(call);
    upstream_call_resume(call, request);
    if (call->state != CALL_SENT)
        return call;
    for (struct js_walk w = js_members(js_get(call->params, "inputResponses")); js_next(&w);) {
        struct server_request *asked = server_request_find(calls->backends, issued_id(w.name));
        if (asked != NULL && asked->call == &call->recipient && js_type(w.value) == JS_OBJECT)
            server_request_settle(asked, w.value, SPAN_NONE);
    }
    upstream_call_schedule(call, 0, suspend_if_asked);
    return call;
}

static void on_end(struct upstream_call *call)
{
    if (call->input == NULL)
        return;
    revoke_state(call);
    buf_free(&call->input->members);
    buf_free(&call->input->responses);
    free(call->input);
    call->input = NULL;
}

const struct call_feature input_bridge_feature = {
    .before_send = before_send, .on_completion = on_completion, .on_end = on_end};
