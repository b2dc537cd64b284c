#include "proxy/core/deliver.h"

#include <inttypes.h>

#include "base/log.h"
#include "proxy/core/core.h"
#include "proxy/loop/work.h"

/* Another view being made. It holds all that the pool reads, since the call may go meanwhile. */
struct derivation {
    struct call *call; /* NULL once abandoned */
    struct policy *policy;
    struct delivery delivery;
    struct buf names; /* the endpoint, then the place */
    struct key cursor_key;
    struct view_request how;
    struct cached_response source, view;
};

struct view_options deliver_default_shape(const struct policy *policy)
{
    struct view_options view = shape_plain(&policy->settings->counter);
    view.max_tokens = policy->rule.normalize == NORMALIZE_OFF ? 0 : policy->rule.max_tokens;
    return view;
}

struct view_options deliver_shape(const struct call *call)
{
    struct view_options view = deliver_default_shape(call->policy);
    if (call->options.has_model)
        view.model = call->options.model;
    if (call->options.has_max_tokens || call->is_ours)
        view.max_tokens = call->options.max_tokens;
    view.markdown = call->options.markdown;
    view.with_blocks = call->wants_bare;
    return view;
}

static void count(const struct call *call, const struct served *served, int code)
{
    struct stats *stats = call->policy->stats;
    uint64_t took_us = uv_hrtime() / 1000 - call->started_us;
    histogram_add(&stats->calls[served->outcome], took_us);
    stats->failures += code != 0;
    if (served->response != NULL) {
        stats->tokens += served->response->tokens;
        if (served->response->execution_time_ms > took_us / 1000 &&
            served->outcome != OUTCOME_MISS && served->outcome != OUTCOME_BYPASS)
            stats->saved_ms += served->response->execution_time_ms - took_us / 1000;
    }
    if (call->core->settings->config->server.access_log) {
        struct buf name = {0};
        js_quote(&name, call->name);
        log_access("endpoint=%.*s outcome=%s status=%d duration_ms=%.3f", SPAN_ARG(buf_span(&name)),
                   outcome_name(served->outcome), code != 0 ? code : 200, (double)took_us / 1000);
        buf_free(&name);
    }
}

static void finish(struct call *call, struct served *served, int code)
{
    const struct cached_response *response = served->response;
    struct policy *policy = call->policy;
    served->structured = response != NULL && policy->rule.structured_content &&
                         !response->has_blocks && !response->view.markdown && !response->untouched;
    if (!call->is_ours)
        count(call, served, code);
    call->policy = NULL;
    call->done(call, served);
    policy_unref(policy);
}

static void finish_with_failure(struct call *call, struct served served, int code,
                                struct span message)
{
    struct cached_response response;
    cached_response_failure(&response, code, message,
                            (struct view_request){.endpoint = call->name,
                                                  .view = deliver_shape(call),
                                                  .counter = &call->policy->settings->counter});
    served.response = &response;
    served.outcome = call->outcome;
    finish(call, &served, code);
    cached_response_free(&response);
}

void deliver_failure(struct call *call, int code, struct span message, struct span challenge)
{
    struct served served = {.denial = code == 401 || code == 403 ? code : 0,
                            .challenge = challenge};
    finish_with_failure(call, served, code, message);
}

void deliver_refusal(struct call *call, int code, const char *format, ...)
{
    struct buf message = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&message, format, args);
    va_end(args);
    finish_with_failure(call, (struct served){.refused = true}, code, buf_span(&message));
    buf_free(&message);
}

void deliver_passed(struct call *call, const struct upstream_reply *reply, int code)
{
    finish(call, &(struct served){.passed = reply, .outcome = call->outcome}, code);
}

static bool is_sent_untouched(const struct call *call, const struct cached_response *response)
{
    return response->untouched && !call->wants_bare;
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
        deliver_failure(call, 400, span_of(why), SPAN_NONE);
        free(why);
        return;
    }
    struct served served = {.response = view,
                            .outcome = delivery->outcome,
                            .age_ms = delivery->age_ms,
                            .ttl_ms = delivery->ttl_ms};
    finish(call, &served, view->answer.code);
}

static void derive(void *context)
{
    struct derivation *d = context;
    cached_response_render(&d->view, &d->source, &d->how);
}

static void on_derived(void *context)
{
    struct derivation *d = context;
    if (d->call != NULL)
        finish_with_view(d->call, &d->view, &d->delivery);
    cached_response_free(&d->view);
    cached_response_free(&d->source);
    policy_unref(d->policy);
    buf_free(&d->names);
    free(d);
}

bool deliver_derives(const struct call *call, const struct cached_response *response,
                     const struct delivery *delivery)
{
    if (delivery->position.n > 0)
        return true;
    return !is_sent_untouched(call, response) &&
           (!cached_response_has_view(response, delivery->view) ||
            (response->truncated && !delivery->is_stored));
}

void deliver(struct call *call, const struct cached_response *response,
             const struct delivery *delivery)
{
    if (!deliver_derives(call, response, delivery)) {
        finish_with_view(call, response, delivery);
        return;
    }
    struct derivation *d = xcalloc(1, sizeof *d);
    d->call = call;
    d->policy = policy_ref(call->policy);
    d->delivery = *delivery;
    d->source = *response;
    blob_ref(response->owner);
    d->cursor_key = core_signing_key(call->core, "cursor", call->caller.headers);

    struct span endpoint = delivery->position.n > 0 ? delivery->endpoint : call->name;
    buf_add(&d->names, endpoint);
    buf_add(&d->names, delivery->position);
    d->how = (struct view_request){
        .endpoint = {d->names.p, endpoint.n},
        .view = delivery->view,
        .counter = &d->policy->settings->counter,
        .cursor_key = delivery->is_stored ? &d->cursor_key : NULL,
        .position = span_after(buf_span(&d->names), endpoint.n),
    };
    call->state = CALL_RENDERING;
    call->view = d;
    work_run(cached_response_size(response), derive, on_derived, d);
}

void deliver_abandon(struct call *call)
{
    call->view->call = NULL;
}
