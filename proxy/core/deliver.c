#include "proxy/core/deliver.h"

#include <inttypes.h>

#include "proxy/core/core.h"
#include "proxy/loop/log.h"
#include "proxy/loop/work.h"

/* Another view being made. It holds all that the pool reads, since the call may go meanwhile. */
struct derivation {
    struct call *call; /* NULL once abandoned */
    struct policy *policy;
    struct delivery delivery;
    struct buf names; /* the endpoint, then the place */
    struct key cursor_key;
    struct rendering how;
    struct record source, view;
};

struct shape deliver_default_shape(const struct policy *policy)
{
    struct shape shape = shape_plain(&policy->settings->counter);
    shape.max_tokens = policy->rule.normalize == NORMALIZE_OFF ? 0 : policy->rule.max_tokens;
    return shape;
}

struct shape deliver_shape(const struct call *call)
{
    struct shape shape = deliver_default_shape(call->policy);
    if (call->options.has_model)
        shape.model = call->options.model;
    if (call->options.has_max_tokens || call->is_ours)
        shape.max_tokens = call->options.max_tokens;
    shape.markdown = call->options.markdown;
    shape.with_blocks = call->wants_bare;
    return shape;
}

static void count(const struct call *call, const struct served *served, int code)
{
    struct stats *stats = call->policy->stats;
    uint64_t took_us = uv_hrtime() / 1000 - call->started_us;
    histogram_add(&stats->calls[served->outcome], took_us);
    stats->failures += code != 0;
    if (served->record != NULL) {
        stats->tokens += served->record->tokens;
        if (served->record->execution_time_ms > took_us / 1000 && served->outcome != OUTCOME_MISS &&
            served->outcome != OUTCOME_BYPASS)
            stats->saved_ms += served->record->execution_time_ms - took_us / 1000;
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
    const struct record *record = served->record;
    struct policy *policy = call->policy;
    served->structured = record != NULL && policy->rule.structured_content && !record->has_blocks &&
                         !record->shape.markdown && !record->untouched;
    if (!call->is_ours)
        count(call, served, code);
    call->policy = NULL;
    call->done(call, served);
    policy_unref(policy);
}

static void finish_with_failure(struct call *call, struct served served, int code,
                                struct span message)
{
    struct record record;
    record_failure(&record, code, message,
                   (struct rendering){.endpoint = call->name,
                                      .shape = deliver_shape(call),
                                      .counter = &call->policy->settings->counter});
    served.record = &record;
    served.outcome = call->outcome;
    finish(call, &served, code);
    record_free(&record);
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

static bool is_sent_untouched(const struct call *call, const struct record *record)
{
    return record->untouched && !call->wants_bare;
}

static void finish_with_view(struct call *call, const struct record *view,
                             const struct delivery *delivery)
{
    if (view->minimum > 0 && !is_sent_untouched(call, view)) {
        char *why = xformat("max_tokens = %" PRIu64 " is too small to hold any of this answer; "
                            "%sthe minimum is %" PRIu64,
                            view->shape.max_tokens,
                            delivery->outcome == OUTCOME_BYPASS ? "the tool has run, and " : "",
                            view->minimum);
        deliver_failure(call, 400, span_of(why), SPAN_NONE);
        free(why);
        return;
    }
    struct served served = {.record = view,
                            .outcome = delivery->outcome,
                            .age_ms = delivery->age_ms,
                            .ttl_ms = delivery->ttl_ms};
    finish(call, &served, view->answer.code);
}

static void derive(void *context)
{
    struct derivation *d = context;
    record_render(&d->view, &d->source, &d->how);
}

static void on_derived(void *context)
{
    struct derivation *d = context;
    if (d->call != NULL)
        finish_with_view(d->call, &d->view, &d->delivery);
    record_free(&d->view);
    record_free(&d->source);
    policy_unref(d->policy);
    buf_free(&d->names);
    free(d);
}

bool deliver_derives(const struct call *call, const struct record *record,
                     const struct delivery *delivery)
{
    if (delivery->place.n > 0)
        return true;
    return !is_sent_untouched(call, record) && (!record_has_shape(record, delivery->shape) ||
                                                (record->truncated && !delivery->is_stored));
}

void deliver(struct call *call, const struct record *record, const struct delivery *delivery)
{
    if (!deliver_derives(call, record, delivery)) {
        finish_with_view(call, record, delivery);
        return;
    }
    struct derivation *d = xcalloc(1, sizeof *d);
    d->call = call;
    d->policy = policy_ref(call->policy);
    d->delivery = *delivery;
    d->source = *record;
    blob_ref(record->owner);
    d->cursor_key = core_signing_key(call->core, "cursor", call->caller.headers);

    struct span endpoint = delivery->place.n > 0 ? delivery->endpoint : call->name;
    buf_add(&d->names, endpoint);
    buf_add(&d->names, delivery->place);
    d->how = (struct rendering){
        .endpoint = {d->names.p, endpoint.n},
        .shape = delivery->shape,
        .counter = &d->policy->settings->counter,
        .cursor_key = delivery->is_stored ? &d->cursor_key : NULL,
        .place = span_after(buf_span(&d->names), endpoint.n),
    };
    call->state = CALL_RENDERING;
    call->view = d;
    work_run(record_size(record), derive, on_derived, d);
}

void deliver_abandon(struct call *call)
{
    call->view->call = NULL;
}
