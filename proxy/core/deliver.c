#include "proxy/core/deliver.h"

#include <inttypes.h>

#include "base/log.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

/* A view that is being rendered. It holds all that the pool reads, since the call may end first. */
struct render_job {
    struct call *call; /* NULL once that has ended */
    struct policy *policy;
    struct delivery delivery;
    struct buf names; /* the endpoint, then the position */
    struct key cursor_key;
    struct view_request request;
    struct cached_response source, view;
};

struct view_options deliver_default_view(const struct policy *policy)
{
    struct view_options view = view_options_plain(&policy->settings->counter);
    view.max_tokens = policy->rule.normalize == NORMALIZE_OFF ? 0 : policy->rule.max_tokens;
    view.format = (enum view_format)policy->rule.format;
    return view;
}

struct view_options deliver_view(const struct call *call)
{
    struct view_options view = deliver_default_view(call->policy);
    if (call->options.has_model)
        view.model = call->options.model;
    if (call->options.has_max_tokens || call->origin == ORIGIN_PROXY)
        view.max_tokens = call->options.max_tokens;
    if (call->options.has_format)
        view.format = call->options.format;
    view.raw = call->options.raw && call_is_tool(call);
    if (view.raw) {
        view.max_tokens = 0;
        view.format = VIEW_JSON;
    }
    view.with_blocks = call_wants_envelope(call);
    return view;
}

/* Finishing */

static void log_call(const struct call *call, int code, uint64_t took_us)
{
    const struct served *served = &call->served;
    struct buf line = {0};
    js_quote(&line, call->name);
    buf_printf(&line, " outcome=%s status=%d duration_ms=%.3f", outcome_name(served->outcome),
               code != 0 ? code : 200, (double)took_us / 1000);
    if (served->key[0] != '\0')
        buf_printf(&line, " key=%s", served->key);
    if (served->detail != NULL)
        buf_printf(&line, " detail=%s", served->detail);
    if (served->not_stored != NULL)
        buf_printf(&line, " not_stored=%s", served->not_stored);
    log_access("endpoint=%s", buf_string(&line));
    buf_free(&line);
}

static void count(const struct call *call, int code)
{
    const struct served *served = &call->served;
    struct stats *stats = call->policy->stats;
    uint64_t took_us = clock_now_us() - call->started_us;
    histogram_add(&stats->calls[served->outcome], took_us);
    stats->failures += code != 0;
    if (served->response != NULL) {
        stats->tokens += served->response->tokens;
        if (served->response->execution_time_ms > took_us / 1000 &&
            served->outcome != OUTCOME_MISS && served->outcome != OUTCOME_BYPASS)
            stats->saved_ms += served->response->execution_time_ms - took_us / 1000;
    }
    if (call->policy->settings->config->server.access_log)
        log_call(call, code, took_us);
}

static void finish(struct call *call, enum outcome outcome, int code)
{
    call->state = CALL_ANSWERED;
    call->served.outcome = outcome;
    if (outcome == OUTCOME_HIT)
        call->served.detail = NULL;
    else if (outcome == OUTCOME_STALE)
        call->served.detail = call->served.response != NULL && call->response.view.stale
                                  ? "stale-if-error"
                                  : "stale-while-revalidate";
    if (call_is_tool(call) && call->origin != ORIGIN_PROXY)
        count(call, code);
}

static void set_response(struct call *call, const struct cached_response *response)
{
    call->response = *response;
    blob_ref(response->owner);
    call->served.response = &call->response;
    call->served.structured = call->policy->rule.structured_content && !response->has_blocks &&
                              response->view.format == VIEW_JSON && !response->untouched;
}

static void set_passed(struct call *call, const struct upstream_reply *reply)
{
    call->reply = *reply;
    blob_ref(reply->owner);
    call->served.passed = &call->reply;
}

void deliver_passed(struct call *call, const struct upstream_reply *reply, int code)
{
    set_passed(call, reply);
    finish(call, call->outcome, code);
}

/* Failures */

void deliver_upstream_failure(struct call *call, const struct upstream_reply *failure)
{
    struct upstream_reply *copy = &call->reply;
    struct buf bytes = {0};
    buf_add(&bytes, failure->text);
    buf_add(&bytes, failure->challenge);
    *copy = *failure;
    copy->owner = blob_take(&bytes);
    copy->text.p = copy->owner->bytes.p;
    call->served.challenge = copy->challenge = span_after(copy->owner->bytes, copy->text.n);
    call->served.denial = copy->status == 401 || copy->status == 403 ? copy->status : 0;
    if (call_is_tool(call)) {
        struct cached_response response;
        cached_response_failure(&response, copy->status, copy->text,
                                (struct view_request){.endpoint = call->name,
                                                      .view = deliver_view(call),
                                                      .counter = &call->policy->settings->counter});
        set_response(call, &response);
        cached_response_free(&response);
    } else {
        call->served.passed = copy;
    }
    finish(call, call->outcome, copy->status);
}

void deliver_failure(struct call *call, int code, struct span message)
{
    deliver_upstream_failure(call,
                             &(struct upstream_reply){REPLY_FAILURE, message, .status = code});
}

void deliver_refusal(struct call *call, int code, const char *format, ...)
{
    struct buf message = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&message, format, args);
    va_end(args);
    deliver_failure(call, code, buf_span(&message));
    call->served.refused = true;
    buf_free(&message);
}

/* Views */

static bool is_sent_untouched(const struct call *call, const struct cached_response *response)
{
    return response->untouched && !call_wants_envelope(call);
}

static void finish_with_view(struct call *call, const struct cached_response *view,
                             const struct delivery *delivery)
{
    if (view->minimum > 0 && !is_sent_untouched(call, view)) {
        char *why = xformat("max_tokens = %" PRIu64 " is too small to hold any of this answer; "
                            "%sthe minimum is %" PRIu64,
                            view->view.max_tokens,
                            delivery->outcome == OUTCOME_BYPASS ? "the tool has run, and " : "",
                            view->minimum);
        deliver_failure(call, 400, span_of(why));
        free(why);
        return;
    }
    if (call_is_tool(call))
        set_response(call, view);
    else
        set_passed(call, &(struct upstream_reply){REPLY_RESULT, view->parts[0], view->owner});
    call->served.age_ms = delivery->age_ms;
    call->served.ttl_ms = delivery->ttl_ms;
    finish(call, delivery->outcome, view->answer.code);
}

static struct render_job *render_job_new(struct call *call, const struct cached_response *response,
                                         const struct delivery *delivery)
{
    struct render_job *job = xmalloc(sizeof *job);
    *job = (struct render_job){call, policy_ref(call->policy), *delivery, .source = *response};
    blob_ref(response->owner);
    if (delivery->store != NULL)
        job->cursor_key = signing_key(delivery->store, call->policy->settings->config, "cursor",
                                      call->caller.headers);

    struct span endpoint = delivery->position.n > 0 ? delivery->endpoint : call->name;
    buf_add(&job->names, endpoint);
    buf_add(&job->names, delivery->position);
    job->request = (struct view_request){
        .endpoint = {job->names.p, endpoint.n},
        .view = delivery->view,
        .counter = &job->policy->settings->counter,
        .cursor_key = delivery->store != NULL ? &job->cursor_key : NULL,
        .position = span_after(buf_span(&job->names), endpoint.n),
    };
    return job;
}

static void render(void *context)
{
    struct render_job *job = context;
    cached_response_render(&job->view, &job->source, &job->request);
}

static void on_rendered(void *context)
{
    struct render_job *job = context;
    if (job->call != NULL) {
        finish_with_view(job->call, &job->view, &job->delivery);
        call_notify(job->call);
    }
    cached_response_free(&job->view);
    cached_response_free(&job->source);
    policy_unref(job->policy);
    buf_free(&job->names);
    free(job);
}

bool deliver_needs_render(const struct call *call, const struct cached_response *response,
                          const struct delivery *delivery)
{
    if (delivery->position.n > 0 || delivery->view.raw)
        return true;
    return call_is_tool(call) && !is_sent_untouched(call, response) &&
           (!cached_response_has_view(response, delivery->view) ||
            (response->truncated && delivery->store == NULL));
}

void deliver(struct call *call, const struct cached_response *response,
             const struct delivery *delivery)
{
    if (!deliver_needs_render(call, response, delivery)) {
        finish_with_view(call, response, delivery);
        return;
    }
    call->state = CALL_RENDERING;
    call->render = render_job_new(call, response, delivery);
    size_t size =
        cached_response_size(response) + (delivery->view.raw ? response->original_size : 0);
    work_run(size, render, on_rendered, call->render);
}

void deliver_cancel(struct call *call)
{
    call->render->call = NULL;
}
