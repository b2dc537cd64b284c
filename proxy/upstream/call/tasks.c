/* Records the tasks that begin, and lets no session reach another's on a shared connection. */
#include <sys/param.h>

#include "proxy/upstream/call/features.h"

enum { TASK_WAITS_PER_OVERDUE = 4, HANDLE_MAX_BYTES = 64 << 10, TTL_MAX_MS = 60 * 60 * 1000 };

static const struct task_record *subject_of(struct upstream_call *call)
{
    return span_starts(call->method, "tasks/")
               ? backend_find_task(call->backend, js_get(call->params, "taskId"))
               : NULL;
}

/* tasks/result asks no work of its own, and tasks/cancel must not wait behind the work. */
static bool needs_no_slot(const struct upstream_call *call)
{
    return span_is(call->method, "tasks/result") || span_is(call->method, "tasks/cancel");
}

/* tasks/result lasts as long as its task. Of too many the oldest ends, since its client is the
 * likeliest to have gone, and can ask again. */
static void bound_task_waits(struct upstream_calls *calls)
{
    uint64_t count = 0, max = TASK_WAITS_PER_OVERDUE * calls->admission.max_overdue;
    struct upstream_call *call;
    LIST_FOREACH (call, &calls->all, entry)
        if (call_may_run(call) && span_is(call->method, "tasks/result") && ++count >= max)
            upstream_call_drop(call, "too many requests for tasks/result are pending");
}

/* A child that has been replaced still has its tasks. */
static bool route(struct upstream_call *call)
{
    if (span_is(call->method, "tasks/result"))
        bound_task_waits(call->set);
    const struct task_record *task = subject_of(call);
    for (struct backend *backend = task != NULL ? LIST_FIRST(&call->set->backends->all) : NULL;
         backend != NULL; backend = LIST_NEXT(backend, entry))
        if (backend->spare_of != NULL && backend->conn->number == task->connection &&
            backend->conn->state == CONNECTION_OPEN)
            upstream_call_move(call, backend);
    return false;
}

/* A server with a connection for each client would not know that task either. */
static bool serve(struct upstream_call *call, const struct failure *outage)
{
    const struct task_record *task = subject_of(call);
    if (outage != NULL || task == NULL || backend_has_one_client(call->backend) ||
        task->session == NULL || task->session == call->caller.session)
        return false;
    upstream_call_reply_error(call, RPC_INVALID_PARAMS,
                              "this session has no task with that taskId");
    return true;
}

/* 2025-11-25 has the task in a member of the result; in 2026-07-28 it is the result. */
static void record(struct upstream_call *call, struct span result, uint64_t our_token)
{
    struct span nested = js_get(result, "task"), task = nested.n > 0 ? nested : result;
    struct span id = js_get(task, "taskId");
    if (js_type(id) != JS_STRING)
        return;
    struct connection *conn = call->backend->conn;
    struct buf scratch = {0};
    struct span tool =
        call_runs_tool(call) ? js_text(js_get(call->params, "name"), &scratch) : SPAN_NONE;
    task_table_add(&call->set->backends->tasks, id,
                   (struct task_record){{tool, call->caller.client_id, call->is_read},
                                        call->caller.session,
                                        backend_primary(call->backend)->number,
                                        conn->number,
                                        our_token,
                                        js_get(js_get(call->params, "_meta"), "progressToken")});
    buf_free(&scratch);
    int64_t ttl_ms;
    if (!js_to_int(js_get(task, nested.n > 0 ? "ttl" : "ttlMs"), &ttl_ms) || ttl_ms < 0)
        ttl_ms = TTL_MAX_MS;
    conn->tasks_until_ms =
        MAX(conn->tasks_until_ms, loop_now_ms() + (uint64_t)MIN(ttl_ms, TTL_MAX_MS));
}

static void list_own_tasks(struct upstream_call *call, struct span result)
{
    struct buf out = {0};
    buf_add_string(&out, "{\"tasks\":[");
    for (struct js_walk w = js_elements(js_get(result, "tasks")); js_next(&w);) {
        const struct task_record *task =
            backend_find_task(call->backend, js_get(w.value, "taskId"));
        if (task != NULL && task->session != NULL && task->session == call->caller.session) {
            js_comma(&out);
            buf_add(&out, w.value);
        }
    }
    buf_add_char(&out, ']');
    js_add_members(&out, result, (const char *[]){"tasks", NULL});
    buf_add_char(&out, '}');
    upstream_call_rewrite(call, &out);
}

static void on_completion(struct upstream_call *call, const struct completion *completion)
{
    struct span result = call->reply.text;
    if (completion->reply.kind != REPLY_RESULT)
        return;
    if (span_is(call->method, "tasks/list") && !backend_has_one_client(call->backend))
        list_own_tasks(call, result);
    else if (!span_starts(call->method, "tasks/") && result.n <= HANDLE_MAX_BYTES &&
             span_contains(result, "\"taskId\""))
        record(call, result, completion->id);
}

const struct call_feature tasks_feature = {needs_no_slot, route, serve,
                                           .on_completion = on_completion};
