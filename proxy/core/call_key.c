#include "proxy/core/call_key.h"

#include "proxy/core/deliver.h"
#include "proxy/loop/work.h"

struct key_job {
    struct call *call; /* NULL once that has ended */
    void (*next)(struct call *call);
    struct policy *policy;
    struct span arguments, identity;
    struct blob *copy; /* of those two, for the pool: the call may end first */

    struct key key;
    struct buf compact; /* the arguments, as the upstream is sent them */
    bool has_key;
    struct buf repeated; /* the name that came twice, if there is no key */
};

static void hash(struct key_job *job)
{
    const struct strings *ignored = &job->policy->rule.key_ignore;
    struct buf canonical = {0};
    job->has_key =
        js_canonical(&canonical, job->arguments, ignored->items, ignored->count, &job->repeated);
    if (job->has_key)
        job->key = KEY_OF(key_span(&job->policy->salt), job->identity, buf_span(&canonical));
    buf_free(&canonical);
}

static void hash_and_compact(void *context)
{
    struct key_job *job = context;
    hash(job);
    buf_room(&job->compact, job->arguments.n);
    js_parse(job->arguments, JS_STRICT, &job->compact);
}

static void go_on(const struct key_job *job)
{
    job->call->key = job->key;
    if (job->has_key)
        job->next(job->call);
    else
        deliver_refusal(job->call, 400, "the arguments have a duplicate member name: %.*s",
                        SPAN_ARG(buf_span(&job->repeated)));
}

static void on_hashed(void *context)
{
    struct key_job *job = context;
    if (job->call != NULL) {
        job->call->state = CALL_RUNNING;
        job->call->large_arguments = blob_take(&job->compact);
        go_on(job);
        call_notify(job->call);
    }
    buf_free(&job->repeated);
    buf_free(&job->compact);
    blob_unref(job->copy);
    policy_unref(job->policy);
    free(job);
}

static void hash_in_pool(const struct key_job *borrowing)
{
    struct key_job *job = xmalloc(sizeof *job);
    *job = *borrowing;
    policy_ref(job->policy);

    struct buf bytes = {0};
    buf_room(&bytes, job->arguments.n + job->identity.n);
    buf_add(&bytes, job->arguments);
    buf_add(&bytes, job->identity);
    job->copy = blob_take(&bytes);
    job->arguments.p = job->copy->bytes.p;
    job->identity = span_after(job->copy->bytes, job->arguments.n);

    job->call->state = CALL_HASHING;
    job->call->hashing = job;
    work_run(job->arguments.n, hash_and_compact, on_hashed, job);
}

void call_key_make(struct call *call, void (*next)(struct call *call))
{
    struct key_job job = {call, next, call->policy,
                          call->arguments.n > 0 ? call->arguments : SPAN("{}"),
                          call->caller.headers};
    if (work_is_large(job.arguments.n)) {
        hash_in_pool(&job);
        return;
    }
    hash(&job);
    go_on(&job);
    buf_free(&job.repeated);
}

void call_key_cancel(struct call *call)
{
    call->hashing->call = NULL;
}
