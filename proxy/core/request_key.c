#include "proxy/core/request_key.h"

#include <sys/param.h>

#include "normalize/view/columns.h"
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
    struct buf sent; /* the arguments as the upstream gets them, unless it gets the caller's */
    bool asks_refresh;
    struct buf problem; /* if there is no key */
};

/* The argument with which a model asks again is ours, if we have listed it for the tool. */
static void take_refresh(struct key_job *job)
{
    const struct policy *policy = job->policy;
    struct span value =
        policy_takes_refresh(policy) ? js_get(job->arguments, REFRESH_ARGUMENT) : SPAN_NONE;
    if (value.n == 0)
        return;
    job->asks_refresh = js_type(value) == JS_TRUE || js_is(value, "true");
    if (!job->asks_refresh && js_type(value) != JS_FALSE && js_type(value) != JS_NULL &&
        !js_is(value, "false"))
        buf_add_string(&job->problem, "the argument _refresh takes true or false");
    buf_add_char(&job->sent, '{');
    js_add_members(&job->sent, job->arguments, (const char *[]){REFRESH_ARGUMENT, NULL});
    buf_add_char(&job->sent, '}');
    job->arguments = buf_span(&job->sent);
}

static void replace_arguments(struct key_job *job, struct buf *arguments)
{
    buf_free(&job->sent);
    job->sent = *arguments;
    job->arguments = buf_span(arguments);
}

/* A model may copy a table of the compact format into a later call. */
static void expand_tables(struct key_job *job)
{
    struct buf expanded = {0};
    enum expansion result = columns_expand_arguments(
        &expanded, job->arguments, job->policy->settings->config->server.max_request);
    if (result == EXPANSION_DONE) {
        replace_arguments(job, &expanded);
        return;
    }
    if (result == EXPANSION_TOO_LARGE)
        buf_add_string(&job->problem,
                       "the tables among the arguments expand to more than max_request");
    buf_free(&expanded);
}

static void hash_arguments(void *context)
{
    struct key_job *job = context;
    const struct rule *rule = &job->policy->rule;
    bool is_in_pool = job->copy != NULL;
    take_refresh(job);
    if (is_in_pool && rule->normalize != NORMALIZE_OFF && job->problem.n == 0)
        expand_tables(job);
    if (job->problem.n > 0)
        return;

    struct buf canonical = {0}, repeated = {0}, compact = {0};
    if (js_canonical(&canonical, job->arguments, rule->key_ignore.items, rule->key_ignore.count,
                     &repeated))
        job->key = KEY_OF(key_span(&job->policy->salt), job->identity, buf_span(&canonical));
    else
        buf_printf(&job->problem, "the arguments have a duplicate member name: %.*s",
                   SPAN_ARG(buf_span(&repeated)));
    buf_free(&canonical);
    buf_free(&repeated);
    if (is_in_pool || job->sent.n > 0) { /* the upstream sends these as they are */
        buf_room(&compact, job->arguments.n);
        js_parse(job->arguments, JS_STRICT, &compact);
        replace_arguments(job, &compact);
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
    request->options.refresh |= job->asks_refresh;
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
    work_run(MAX(job->arguments.n, WORK_LARGE), hash_arguments, on_hashed, job);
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
    /* A short table can expand to much. */
    if (work_is_large(job.arguments.n) || span_contains(job.arguments, "$columns")) {
        hash_in_pool(&job);
        return WAIT_NONE;
    }
    hash_arguments(&job);
    enum wait_result result = hand_over(&job);
    free_results(&job);
    return result;
}
