#include "proxy/upstream/upstream_call.h"

#include <assert.h>
#include <inttypes.h>

#include "proxy/upstream/capabilities.h"
#include "proxy/upstream/copy.h"
#include "proxy/upstream/dispatch.h"
#include "proxy/upstream/http/fetch.h"
#include "proxy/upstream/input_retry.h"
#include "proxy/upstream/input_suspend.h"
#include "proxy/upstream/local.h"
#include "proxy/upstream/server_request.h"
#include "proxy/upstream/state.h"
#include "proxy/upstream/upstream_session.h"

/* How long a cancelled call is taken to be running, if the upstream was told and if it was not. */
enum { CANCELLED_MS = 30 * 1000, UNCANCELLED_MS = 5 * 60 * 1000, ABANDONED_MAX = 256 };

/* Sends it when the link is open. */
static void call_proceed(struct upstream_call *call);

/* Ending */

static void call_release_slot(struct upstream_call *call)
{
    if (!call->has_slot)
        return;
    call->has_slot = false;
    call->upstream->running--;
    calls_admit(call->upstream);
}

static void leave_queue(struct upstream_call *call)
{
    TAILQ_REMOVE(&call->upstream->queue, call, place);
    call->upstream->queued--;
    TAILQ_INSERT_TAIL(&call->route->calls, call, place);
}

/* After this nothing but its timer can reach the call. */
static void withdraw(struct upstream_call *call)
{
    link_end(&call->route->link, &call->errand);
    subscriber_leave(&call->subscriber);
    asks_detach(call);
}

static void call_free(struct upstream_call *call)
{
    assert(call->state != CALL_QUEUED);
    withdraw(call);
    park_forget(call);
    TAILQ_REMOVE(&call->route->calls, call, place);
    LIST_REMOVE(call, entry);
    call->route->abandoned -= call->state == CALL_ABANDONED;
    call_release_slot(call);
    upstream_session_unref(call->caller.session);
    route_unref(call->route);
    site_release(&call->upstream->site);
    timer_free(call->timer);
    blob_unref(call->reply.owner);
    buf_free(&call->retry);
    buf_free(&call->bytes);
    free(call);
}

void call_answer(struct upstream_call *call, struct upstream_reply reply)
{
    call_release_slot(call);
    reply.asked = call->asked;
    call->listener = NULL;
    call->on_reply(call->context, &reply);
}

static void finish(struct upstream_call *call, struct upstream_reply reply)
{
    call->state = CALL_REPLYING;
    withdraw(call);
    call_answer(call, reply);
    call_free(call);
}

static void on_timer(void *context)
{
    struct upstream_call *call = context;
    switch (call->state) {
    case CALL_REPLYING:
        finish(call, call->reply);
        break;
    case CALL_ABANDONED:
        call_free(call);
        break;
    case CALL_PARKED:
        upstream_cancel(call);
        break;
    case CALL_GATHERING:
        call_proceed(call);
        break;
    case CALL_SUBSCRIBING:
        local_acknowledge(call);
        break;
    case CALL_SENT:
        park_if_asked(call);
        break;
    case CALL_QUEUED:
    case CALL_WAITING:
    case CALL_LISTENING:
        break;
    }
}

void call_wait(struct upstream_call *call, enum call_state state, uint64_t ms)
{
    if (call->state == CALL_QUEUED)
        leave_queue(call);
    call->state = state;
    if (call->timer == NULL)
        call->timer = timer_new(on_timer, call);
    timer_start(call->timer, ms);
}

static void call_reply(struct upstream_call *call, const struct upstream_reply *reply)
{
    struct blob *earlier = call->reply.owner;
    call->reply = *reply;
    blob_ref(reply->owner);
    blob_unref(earlier);
    withdraw(call);
    if (call->state != CALL_PARKED)
        call_wait(call, CALL_REPLYING, 0);
}

void call_reply_json(struct upstream_call *call, bool is_error, struct span json)
{
    struct blob *owner = blob_copy(json);
    call_reply(
        call, &(struct upstream_reply){is_error ? REPLY_ERROR : REPLY_RESULT, owner->bytes, owner});
    blob_unref(owner);
}

void call_reply_error(struct upstream_call *call, int code, const char *message)
{
    struct buf error = {0};
    rpc_write_error(&error, code, span_of(message), SPAN_NONE);
    call_reply_json(call, true, buf_span(&error));
    buf_free(&error);
}

static int status_of(const struct upstream_call *call, const struct fault *fault)
{
    if (fault->kind == FAULT_DENIED && headers_contain(call->caller.headers, SPAN("authorization")))
        return fault->http_status;
    /* These are about the call. Any other is about our conversation with the upstream. */
    if (fault->http_status == 413 || fault->http_status == 429 || fault->http_status == 504)
        return fault->http_status;
    bool is_away = fault->kind == FAULT_UNREACHABLE || fault->kind == FAULT_UNAVAILABLE ||
                   fault->kind == FAULT_SILENT;
    return is_away ? 503 : 502;
}

void call_reply_fault(struct upstream_call *call, const struct fault *fault)
{
    struct upstream_reply reply = {REPLY_FAILURE, .status = status_of(call, fault)};
    bool is_callers = reply.status == 401 || reply.status == 403;
    struct buf bytes = {0};
    if (is_callers)
        buf_printf(&bytes, "the upstream refused the credentials with HTTP status %d",
                   reply.status);
    else
        buf_add_string(&bytes, fault->text);
    if (fault->words[0] != '\0' && span_is(call->method, "tools/call"))
        buf_printf(&bytes, ": %s", fault->words);
    size_t length = bytes.n;
    buf_add_string(&bytes, is_callers ? fault->challenge : "");
    reply.owner = blob_take(&bytes);
    reply.text = (struct span){reply.owner->bytes.p, length};
    if (reply.owner->bytes.n > length)
        reply.challenge = span_after(reply.owner->bytes, length);
    call_reply(call, &reply);
    blob_unref(reply.owner);
}

/* Sending */

static void on_errand_end(struct errand *errand, const struct ending *ending)
{
    struct upstream_call *call = errand->call;
    const struct fault *fault = ending->fault;
    call->asked |= ending->needs_input;
    if (call->state == CALL_ABANDONED) {
        call_wait(call, CALL_ABANDONED, 0);
    } else if (fault != NULL && fault->kind == FAULT_FORGOTTEN && !call->resent &&
               call->state == CALL_SENT) {
        call->resent = true;
        call_proceed(call);
    } else if (fault != NULL) {
        call_reply_fault(call, fault);
    } else if (ending->needs_input && call->caller.era == ERA_LEGACY) {
        rounds_begin(call, ending->reply.text);
    } else if (call->state == CALL_PARKED) {
        call_reply(call, &ending->reply);
    } else if (!local_rewrite(call, &ending->reply)) {
        finish(call, ending->reply);
    }
}

/* A legacy client without a session cannot be asked anything, so it has nothing to declare. */
static struct speaker speaker_of(const struct upstream_call *call, struct buf *scratch)
{
    const struct caller *caller = &call->caller;
    if (caller->era == ERA_MODERN)
        return (struct speaker){caller->capabilities, caller->info, caller->log_level};
    if (caller->session == NULL)
        return (struct speaker){.info = caller->info};
    abilities_carry(scratch, caller->capabilities, ERA_LEGACY, ERA_MODERN);
    return (struct speaker){buf_span(scratch), caller->info,
                            severity_name(caller->session->severity)};
}

static void send_call(struct upstream_call *call)
{
    struct link *link = &call->route->link;
    struct buf capabilities = {0}, params = {0};
    struct link_request request = {call->method, call->params, call->input_schema};
    if (link_era(link) == ERA_MODERN)
        request.speaker = speaker_of(call, &capabilities);
    else if (severity_of(call->caller.log_level) != SEVERITY_NONE)
        route_want_logs(call->route, SEVERITY_ALL);
    if (call->rounds > 0)
        request.params = rounds_params(call, &params);
    call->state = CALL_SENT;
    link_send(link, &call->errand, &request);
    buf_free(&capabilities);
    buf_free(&params);
}

static void fail_unsent(struct upstream_call *call, const struct fault *fault)
{
    if (!local_outlasts(call, fault))
        call_reply_fault(call, fault);
}

static void call_proceed(struct upstream_call *call)
{
    struct link *link = &call->route->link;
    call->state = CALL_WAITING;
    link_open(link);
    if (link->state == LINK_OPEN && !local_serve(call))
        send_call(call);
    else if (link->state == LINK_DOWN)
        fail_unsent(call, link->fault);
}

void calls_on_open(struct route *route)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &route->calls, place)
        if (call->state == CALL_WAITING)
            call_proceed(call);
}

void calls_on_down(struct route *route, const struct fault *fault)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &route->calls, place) {
        if (call->state == CALL_WAITING)
            fail_unsent(call, fault);
        else if (call->state == CALL_SUBSCRIBING && call->subscriber.feed == NULL)
            call_reply_fault(call, fault);
    }
}

/* Admission */

static void start(struct upstream_call *call, bool takes_slot)
{
    leave_queue(call);
    call->has_slot = takes_slot;
    call->upstream->running += takes_slot;
    call_proceed(call);
}

void calls_admit(struct upstream *upstream)
{
    while (!upstream->site.stopping && upstream->queued > 0 &&
           upstream->running < upstream->site.config.max_concurrent)
        start(TAILQ_FIRST(&upstream->queue), true);
}

static void reply_stopping(struct upstream_call *call)
{
    struct fault fault = fault_of(FAULT_UNAVAILABLE, "the proxy is shutting down");
    if (call->state == CALL_LISTENING)
        local_close(call);
    else
        call_reply_fault(call, &fault);
}

static void admit(struct upstream_call *call)
{
    struct upstream *upstream = call->upstream;
    const struct upstream_config *config = &upstream->site.config;
    if (upstream->site.stopping) {
        reply_stopping(call);
    } else if (call->urgent || local_is_free(call)) {
        start(call, false);
    } else if (upstream->running < config->max_concurrent) {
        calls_admit(upstream);
    } else if (upstream->queued > config->max_queued) {
        struct fault fault = fault_of(FAULT_UNAVAILABLE,
                                      "the upstream is busy: %" PRIu64 " calls are running "
                                      "(max_concurrent) and %" PRIu64 " are queued (max_queued)",
                                      upstream->running, upstream->queued - 1);
        call_reply_fault(call, &fault);
    }
}

void call_adopt(struct upstream_call *call, const struct upstream_request *request)
{
    struct upstream_session *earlier = call->caller.session;
    call->caller = *request->caller;
    call->method = request->method;
    call->params = request->params;
    call->input_schema =
        span_contains(request->input_schema, "x-mcp-header") ? request->input_schema : SPAN_NONE;
    buf_free(&call->bytes);
    copy_spans(&call->bytes, &call->caller,
               (struct span *[]){&call->method, &call->params, &call->input_schema}, 3);
    upstream_session_ref(call->caller.session);
    upstream_session_unref(earlier);
}

static struct upstream_call *call_new(struct upstream *upstream,
                                      const struct upstream_request *request)
{
    struct upstream_call *call = xmalloc(sizeof *call);
    *call = (struct upstream_call){
        .upstream = upstream, .urgent = request->urgent, .errand = {on_errand_end, call}};
    call_adopt(call, request);
    struct upstream_session *session = call->caller.session;
    call->client = session != NULL ? session->client : ++upstream->last_client;
    call->route =
        session != NULL ? route_ref(session_route(session)) : route_shared(upstream, &call->caller);
    if (!call->urgent || session != NULL || call->caller.era == ERA_MODERN)
        route_note_client(call->route, call->client);
    LIST_INSERT_HEAD(&upstream->calls, call, entry);
    TAILQ_INSERT_TAIL(&upstream->queue, call, place);
    upstream->queued++;
    site_hold(&upstream->site);
    return call;
}

struct upstream_call *
upstream_call(struct upstream *upstream, const struct upstream_request *request,
              const struct upstream_listener *listener,
              void (*on_reply)(void *context, const struct upstream_reply *reply), void *context)
{
    struct upstream_call *parked = park_find(upstream, request);
    struct upstream_call *call = parked != NULL ? parked : call_new(upstream, request);
    call->listener = listener;
    call->on_reply = on_reply;
    call->context = context;
    if (parked != NULL)
        park_resume(call, request);
    else
        admit(call);
    return call;
}

/* Giving up */

static void make_room_for_abandoned(struct route *route)
{
    struct upstream_call *oldest;
    TAILQ_FOREACH (oldest, &route->calls, place) {
        if (route->abandoned < ABANDONED_MAX)
            return;
        if (oldest->state == CALL_ABANDONED && call_may_run(oldest)) {
            link_end(&route->link, &oldest->errand);
            call_wait(oldest, CALL_ABANDONED, 0);
            return;
        }
    }
}

/* It is never freed at once, so that a callback may cancel the call that it was made for. */
void upstream_cancel(struct upstream_call *call)
{
    struct link *link = &call->route->link;
    bool forwards = call->upstream->site.config.forward_cancel;
    call->listener = NULL;
    if (forwards && link->state == LINK_OPEN)
        link_cancel(link, &call->errand);
    asks_refuse_call(call);
    subscriber_leave(&call->subscriber);
    park_forget(call);

    /* On a shared stream it stays on record, since what the upstream says next may be its doing. */
    if (forwards && call_may_run(call) && link_has_streams(link))
        link_end(link, &call->errand);
    if (call_may_run(call))
        make_room_for_abandoned(call->route);
    call->route->abandoned++;
    call_wait(call, CALL_ABANDONED,
              !call_may_run(call) ? 0 : (forwards ? CANCELLED_MS : UNCANCELLED_MS));
    call_release_slot(call);
}

bool upstream_let_linger(struct upstream_call *call)
{
    if (call->state == CALL_QUEUED || call->state == CALL_WAITING)
        return false;
    call->lingers = true;
    call_release_slot(call);
    return true;
}

void calls_stop(struct upstream *upstream)
{
    struct upstream_call *call;
    LIST_FOREACH (call, &upstream->calls, entry) {
        if (call->state == CALL_PARKED)
            upstream_cancel(call);
        if (call->state == CALL_ABANDONED)
            call_wait(call, CALL_ABANDONED, 0);
        else if (call->state != CALL_REPLYING)
            reply_stopping(call);
    }
}

void calls_free(struct upstream *upstream)
{
    for (struct upstream_call *call = LIST_FIRST(&upstream->calls), *next; call; call = next) {
        next = LIST_NEXT(call, entry);
        call_free(call);
    }
    table_free(&upstream->parked);
}
