/* Runs the admission queue for calls: on the loop's clock, and with words for its refusals. */
#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "proxy/upstream/call/upstream_call.h"

enum { CHILD_OVERDUE_MAX = 256, URL_OVERDUE_MAX = 64 };

static void on_start(struct queue_entry *entry)
{
    upstream_call_start(CONTAINER_OF(entry, struct upstream_call, queued));
}

static void on_refuse(struct queue_entry *entry, bool is_full)
{
    struct upstream_call *call = CONTAINER_OF(entry, struct upstream_call, queued);
    const struct admission *admission = &call->set->admission;
    struct failure failure =
        is_full ? failure_of(FAILURE_BUSY,
                             "the upstream is busy: %" PRIu64 " calls are running "
                             "(max_concurrent) and %" PRIu64 " are queued (max_queued)",
                             admission->running, admission->queued)
                : failure_of(FAILURE_BUSY,
                             "the upstream was busy with other calls for the whole timeout, so "
                             "this one was not sent");
    upstream_call_fail(call, &failure);
}

static void on_drop(struct queue_entry *entry)
{
    upstream_call_drop(CONTAINER_OF(entry, struct upstream_call, queued),
                       "too many calls are overdue");
}

static void review(void *context)
{
    struct upstream_calls *calls = context;
    admission_review(&calls->admission, loop_now_ms());
    if (calls->admission.queued > 0)
        timer_start(calls->review, ADMISSION_REVIEW_MS);
}

void upstream_calls_enqueue(struct upstream_call *call)
{
    struct upstream_calls *calls = call->set;
    struct span name = call_runs_tool(call) ? js_get(call->params, "name") : call->method;
    uint64_t server = backend_is_own_child(call->backend) ? call->backend->number : 0;
    bool was_empty = calls->admission.queued == 0;
    admission_enter(&calls->admission, &call->queued, server, name, loop_now_ms());
    if (was_empty && calls->admission.queued > 0)
        timer_start(calls->review, ADMISSION_REVIEW_MS);
}

void upstream_set_deadline(struct upstream_call *call, uint64_t deadline_ms)
{
    call->queued.deadline_ms = deadline_ms;
    call->queued.is_given_up = false;
}

bool upstream_caller_left(struct upstream_call *call)
{
    uint64_t now_ms = loop_now_ms(), deadline_ms = call->queued.deadline_ms;
    admission_given_up(&call->queued, now_ms);
    if (call_may_run(call))
        rpc_client_note_given_up(&call->backend->conn->rpc, call->pending.id,
                                 deadline_ms != 0 && now_ms >= deadline_ms);
    return call->state < CALL_CONNECTING;
}

bool upstream_let_linger(struct upstream_call *call)
{
    if (upstream_caller_left(call) || call->state == CALL_CONNECTING)
        return false;
    call->recipient.has_left = true;
    admission_overdue(&call->set->admission, &call->queued, loop_now_ms());
    return true;
}

void upstream_calls_init(struct upstream_calls *calls, struct backends *backends,
                         const struct call_feature *const *features)
{
    static const struct admission_hooks hooks = {on_start, on_refuse, on_drop};
    calls->backends = backends;
    calls->features = features;
    calls->review = timer_new(review, calls);
    admission_init(&calls->admission, &hooks);

    /* At a URL each overdue call holds a descriptor. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    calls->admission.max_overdue = upstream_is_child(backends->upstream)
                                       ? CHILD_OVERDUE_MAX
                                       : MIN(URL_OVERDUE_MAX, files.rlim_cur / 8);
}
