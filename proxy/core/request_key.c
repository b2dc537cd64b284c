#include "proxy/core/request_key.h"

#include "proxy/loop/work.h"

/* FastMCP carries the version of a tool there. */
#define DEFAULT_KEY_META "fastmcp"

struct key_job {
    struct wait *wait; /* NULL once that is cancelled */
    struct buf *why;   /* the waiter's */
    struct policy *policy;
    struct span arguments, identity;
    struct blob *copy; /* of those two, for the pool: the call may end first */

    struct key key;
    struct buf sent;    /* the arguments as the upstream gets them, unless it gets the caller's */
    struct buf problem; /* if there is no key */
};

static void hash_arguments(void *context)
{
    struct key_job *job = context;
    const struct strings *ignored = &job->policy->rule.key_ignore;
    struct buf canonical = {0}, repeated = {0};
    if (js_canonical(&canonical, job->arguments, ignored->items, ignored->count, &repeated))
        job->key = KEY_OF(key_span(&job->policy->salt), job->identity, buf_span(&canonical));
    else
        buf_printf(&job->problem, "the arguments have a duplicate member name: %.*s",
                   SPAN_ARG(buf_span(&repeated)));
    buf_free(&canonical);
    buf_free(&repeated);

    /* So that the loop never has to parse them. */
    if (job->copy != NULL) {
        buf_room(&job->sent, job->arguments.n);
        js_parse(job->arguments, JS_STRICT, &job->sent);
    }
}

/* A member that is absent leaves the key as it is. */
static void add_meta_member(struct request *request, const char *name)
{
    struct span value = js_get(request->meta, name);
    if (value.n == 0)
        return;
    struct buf canonical = {0}, repeated = {0};
    bool is_canonical = js_canonical(&canonical, value, NULL, 0, &repeated);
    request->key = KEY_OF(SPAN("meta"), key_span(&request->key), span_of(name),
                          is_canonical ? buf_span(&canonical) : value);
    request->has_own_key = true;
    buf_free(&canonical);
    buf_free(&repeated);
}

static void add_meta(struct request *request)
{
    const struct strings *names = &request->policy->rule.key_meta;
    if (names->count == 0 && !request->has_plain_meta)
        add_meta_member(request, DEFAULT_KEY_META);
    for (size_t i = 0; i < names->count; i++)
        add_meta_member(request, names->items[i]);
}

static enum wait_result hand_over(struct key_job *job)
{
    struct request *request = job->wait->request;
    if (job->problem.n > 0) {
        buf_add(job->why, buf_span(&job->problem));
        return WAIT_FAILED;
    }
    blob_unref(request->sent_arguments); /* of a call that has started again */
    request->sent_arguments = job->sent.n > 0 ? blob_take(&job->sent) : NULL;
    request->key = job->key;
    add_meta(request);
    return WAIT_DONE;
}

static void free_results(struct key_job *job)
{
    buf_free(&job->sent);
    buf_free(&job->problem);
}

static void on_hashed(void *context)
{
    struct key_job *job = context;
    if (job->wait != NULL)
        wait_wake(job->wait, hand_over(job));
    free_results(job);
    blob_unref(job->copy);
    policy_unref(job->policy);
    free(job);
}

static void abandon(struct wait *wait)
{
    ((struct key_job *)wait->target)->wait = NULL;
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

    wait_begin(job->wait, abandon, job);
    work_run(job->arguments.n, hash_arguments, on_hashed, job);
}

enum wait_result request_key_make(struct wait *wait, struct buf *why)
{
    struct request *request = wait->request;
    struct policy *policy = request->policy;
    if (!request_is_tool(request)) {
        if (policy->rule.ttl_ms > 0)
            request->key = method_key(policy->settings->config, &request->caller, request->method,
                                      request->params, false);
        add_meta(request);
        return WAIT_DONE;
    }
    struct key_job job = {wait, why, policy,
                          request->arguments.n > 0 ? request->arguments : SPAN("{}"),
                          request->caller.headers};
    if (work_is_large(job.arguments.n)) {
        hash_in_pool(&job);
        return WAIT_NONE;
    }
    hash_arguments(&job);
    enum wait_result result = hand_over(&job);
    free_results(&job);
    return result;
}
