#include "proxy/core/deliver.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/memory.h"
#include "proxy/core/entry/selector_view.h"
#include "proxy/core/entry/untouched.h"
#include "proxy/core/view/view_job.h"
#include "proxy/loop/timer.h"

/* A call that waits for a view, or for a copy of a large entry. */
struct pending_delivery {
    struct response_waiter waiter;
    struct call *call;
    struct delivery delivery; /* its spans are not valid any more */
};

struct view_options deliver_default_view(const struct policy *policy)
{
    struct view_options view = view_options_plain(&policy->settings->counter);
    view.max_tokens = policy->mode == RESULT_UNTOUCHED ? 0 : policy->rule.max_tokens;
    view.format = (enum view_format)policy->rule.format;
    return view;
}

static void apply_options(struct view_options *view, const struct call_options *options)
{
    if (options->has_model)
        view->model = options->model;
    if (options->has_max_tokens)
        view->max_tokens = options->max_tokens;
    if (options->has_format)
        view->format = options->format;
}

struct view_options deliver_view(const struct call *call)
{
    struct view_options view = deliver_default_view(call->policy);
    if (call_wants_envelope(call))
        view.format = (enum view_format)call->policy->rule.rest_format;
    if (call->origin == ORIGIN_PROXY)
        view.max_tokens = 0;
    if (call->client != NULL)
        apply_options(&view, &call->client->defaults);
    apply_options(&view, &call->options);
    view.raw = call->options.raw && call_is_tool(call);
    if (view.raw) {
        view.max_tokens = 0;
        view.format = VIEW_JSON;
    }
    view.with_blocks = call_wants_envelope(call);
    return view;
}

/* A failure is passed on as it is. "@" asks for the whole, in spite of the endpoint's query. */
struct selector deliver_selector(const struct call *call, const struct cached_response *response)
{
    struct span own = call->options.query;
    bool is_ours = call->origin == ORIGIN_PROXY;
    struct span text = own.n > 0 || is_ours ? own : span_of(call->policy->rule.query);
    if (text.n == 0 || span_is(span_trim(text), "@") || response->answer.code != 0 ||
        call->options.raw || !call_is_tool(call))
        return (struct selector){SELECT_NOTHING};
    enum selector_kind kind = own.n > 0 ? SELECT_QUERY : SELECT_STANDING;
    return (struct selector){is_ours ? SELECT_WATCHED : kind, text};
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
    if (call->client != NULL) {
        struct span name = span_of(call->client->name);
        buf_add_string(&line, " client=");
        (strpbrk(name.p, " =\"\\") != NULL ? js_quote : buf_add)(&line, name);
    }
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
    if (served->outcome == OUTCOME_STALE)
        stats->stale_if_error += call->response.view.stale;
    if (served->response != NULL) {
        stats->tokens += served->response->tokens;
        stats->original_tokens += served->response->original_tokens;
        if (served->response->execution_time_ms > took_us / 1000 &&
            served->outcome != OUTCOME_MISS && served->outcome != OUTCOME_BYPASS)
            stats->saved_ms += served->response->execution_time_ms - took_us / 1000;
    }
    if (call->client != NULL) {
        call->client->calls[served->outcome]++;
        call->client->failures += code != 0;
        call->client->tokens += served->response != NULL ? served->response->tokens : 0;
    }
    if (call->policy->settings->config->server.access_log)
        log_call(call, code, took_us);
}

static void finish(struct call *call, enum outcome outcome, int code)
{
    call->state = CALL_ANSWERED;
    call->served.outcome = outcome;
    call->served.code = code;
    if (outcome == OUTCOME_HIT)
        call->served.detail = call->served.is_shared ? "shared" : NULL;
    else if (outcome == OUTCOME_STALE)
        call->served.detail = call->served.response != NULL && call->response.view.stale
                                  ? "stale-if-error"
                                  : "stale-while-revalidate";
    if (call_is_counted(call))
        count(call, code);
}

/* A client would validate our own failure's envelope against the schema that the tool keeps. */
static bool has_own_schema(const struct policy *policy)
{
    return policy_keeps_schema(policy) && policy->output_schema.n > 0;
}

static void set_response(struct call *call, const struct cached_response *response)
{
    call->response = *response;
    blob_ref(response->owner);
    call->served.response = &call->response;
    call->served.structured = call->policy->rule.structured_content && !response->has_blocks &&
                              response->view.format == VIEW_JSON && !response->untouched &&
                              !(response->answer.code != 0 && has_own_schema(call->policy));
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
    if (failure->retry_after_s > 0)
        call->served.retry_after_s = failure->retry_after_s;
    call->served.denial = copy->status == 401 || copy->status == 403 ? copy->status : 0;
    if (call_is_tool(call)) {
        struct cached_response response;
        cached_response_failure(&response, copy->status, copy->text,
                                (struct view_request){.endpoint = call->name,
                                                      .view = deliver_view(call),
                                                      .counter = &call->policy->settings->counter});
        response.original_tokens = response.tokens; /* it saves nothing, and adds nothing */
        set_response(call, &response);
        cached_response_free(&response);
    } else {
        call->served.passed = copy;
    }
    finish(call, call->outcome, copy->status);
}

void deliver_failure(struct call *call, int code, struct span message)
{
    /* While a tool is failing, the upstream's failure tells the operator more than ours. */
    if (call_is_counted(call) && !call->policy->stats->is_failing)
        stats_note_failure(call->policy->stats, code, message);
    deliver_upstream_failure(call, &(struct upstream_reply){REPLY_FAILURE, message, .status = code,
                                                            .retry_after_s = code == 503});
}

/* Clients and gateways retry a 503 by themselves, which would repeat a write. */
struct upstream_reply deliver_dropped(const struct policy *policy)
{
    struct span why = policy->method == NULL
                          ? SPAN("The tool has run, but its answer was dropped: the proxy holds "
                                 "as much for its clients as max_memory allows")
                          : SPAN(MEMORY_REFUSAL);
    bool may_retry = !rule_invalidates(&policy->rule);
    return (struct upstream_reply){REPLY_FAILURE, why, .status = may_retry ? 503 : 502,
                                   .retry_after_s = may_retry};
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

void deliver_bad_query(struct call *call)
{
    struct cached_response response;
    struct cached_response nothing = {.timestamp_ms = moment_now().wall_ms,
                                      .answer.payload = SPAN("null")};
    struct view_request how = {call->name, deliver_view(call), &call->policy->settings->counter,
                               .selector = {SELECT_QUERY, call->options.query}};
    how.view.raw = false;
    selector_render(&response, &nothing, &how);
    set_response(call, &response);
    cached_response_free(&response);
    finish(call, call->outcome, 400);
    call->served.refused = true;
}

/* Views */

static bool is_sent_untouched(const struct call *call, const struct cached_response *response)
{
    return response->untouched && !call_wants_envelope(call);
}

bool deliver_may_cut_untouched(const struct call *call, const struct cached_response *response,
                               struct view_options view)
{
    return is_sent_untouched(call, response) && call->policy->mode == RESULT_UNTOUCHED_IN_BUDGET &&
           !untouched_is_known_to_fit(response, view) &&
           deliver_selector(call, response).kind == SELECT_NOTHING;
}

/* What the caller would have been sent without us. A cursor reads on in an answer whose original
 * has been counted already. */
static uint64_t tokens_replaced(const struct call *call, const struct cached_response *view,
                                const struct delivery *delivery)
{
    if (delivery->position.n > 0)
        return 0;
    bool is_the_original = is_sent_untouched(call, view) && !view->is_cut_untouched;
    return is_the_original || view->original_tokens == 0 ? view->tokens : view->original_tokens;
}

/* The result of a query does not fit the tool's outputSchema, so it cannot be structuredContent. */
static bool queries_typed_result(const struct call *call, const struct cached_response *response)
{
    return is_sent_untouched(call, response) && has_own_schema(call->policy) &&
           deliver_selector(call, response).kind == SELECT_QUERY;
}

/* An untouched result has no `meta`, and a model does not see `_meta`. A stale answer was once
 * true, so it stays exact where the operator has asked for that. */
static const char *warning_of(const struct call *call, const struct view_options *view)
{
    if (view->raw || !is_sent_untouched(call, &call->response))
        return NULL;
    if (view->stale && call->policy->mode != RESULT_UNTOUCHED)
        return "the server is failing, so this is an earlier answer and may be out of date";
    return view->suspect;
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
    call->response.original_tokens = tokens_replaced(call, view, delivery);
    call->response.view.stale = delivery->view.stale; /* an untouched one is not rendered anew */
    call->served.suspect = delivery->view.suspect;
    call->served.warning = warning_of(call, &delivery->view);
    call->served.age_ms = delivery->age_ms;
    call->served.ttl_ms = delivery->ttl_ms;
    finish(call, delivery->outcome, view->answer.code);
}

static void on_ready(struct response_waiter *waiter, const struct cached_response *response)
{
    struct pending_delivery *pending = CONTAINER_OF(waiter, struct pending_delivery, waiter);
    struct call *call = pending->call;
    call->state = CALL_RUNNING;
    if (response != NULL)
        finish_with_view(call, response, &pending->delivery);
    else if (pending->delivery.on_unreadable != NULL)
        pending->delivery.on_unreadable(call, pending->delivery.context);
    else
        deliver_failure(call, pending->delivery.position.n > 0 ? 410 : 503,
                        SPAN("the stored answer is gone; call the original tool again"));
    free(pending);
    call_notify(call);
}

static struct pending_delivery *pending_new(struct call *call, const struct delivery *delivery)
{
    struct pending_delivery *pending = xmalloc(sizeof *pending);
    *pending = (struct pending_delivery){{.done = on_ready}, call, *delivery};
    return pending;
}

/* Leaves the call waiting if its waiter has been taken on, and returns whether it has. */
static bool wait_if_joined(struct pending_delivery *pending)
{
    if (pending->waiter.item == NULL) {
        free(pending);
        return false;
    }
    pending->call->state = CALL_RENDERING;
    pending->call->pending = pending;
    return true;
}

/* The request borrows `cursor_key`. */
static struct view_request request_of(const struct call *call, const struct cached_response *source,
                                      const struct delivery *delivery, struct key *cursor_key)
{
    const struct settings *settings = call->policy->settings;
    if (delivery->store != NULL)
        *cursor_key =
            signing_key(delivery->store, settings->config, "cursor", call->caller.headers);
    return (struct view_request){
        .endpoint = delivery->position.n > 0 ? delivery->endpoint : call->name,
        .view = delivery->view,
        .counter = &settings->counter,
        .cursor_key = delivery->store != NULL ? cursor_key : NULL,
        .position = delivery->position,
        .cuts_untouched =
            delivery->position.n == 0 && (deliver_may_cut_untouched(call, source, delivery->view) ||
                                          queries_typed_result(call, source)),
        .selector = delivery->position.n > 0 ? delivery->selector : deliver_selector(call, source),
    };
}

bool deliver_needs_render(const struct call *call, const struct cached_response *response,
                          const struct delivery *delivery)
{
    if (delivery->position.n > 0 || delivery->view.raw ||
        deliver_may_cut_untouched(call, response, delivery->view) ||
        deliver_selector(call, response).kind != SELECT_NOTHING)
        return true;
    return call_is_tool(call) && !is_sent_untouched(call, response) &&
           (!cached_response_has_view(response, delivery->view) ||
            (response->truncated && delivery->store == NULL));
}

bool deliver_shared_view(struct call *call, const struct cached_response *head,
                         const struct delivery *delivery)
{
    struct key cursor_key;
    struct view_request how = request_of(call, head, delivery, &cursor_key);
    struct pending_delivery *pending = pending_new(call, delivery);
    const struct cached_response *view =
        view_job_share(call->responses, head, &how, &pending->waiter);
    if (view != NULL)
        finish_with_view(call, view, delivery);
    return wait_if_joined(pending) || view != NULL;
}

static void start_work(struct call *call, struct view_source source,
                       const struct delivery *delivery)
{
    struct pending_delivery *pending = pending_new(call, delivery);
    if (deliver_needs_render(call, source.response, delivery)) {
        struct key cursor_key;
        struct view_request how = request_of(call, source.response, delivery, &cursor_key);
        view_job_start(call->responses, source, &how, call->policy, &pending->waiter);
    } else {
        entry_copy_await(call->responses, source.stored, &pending->waiter);
    }
    if (wait_if_joined(pending))
        return;
    struct upstream_reply dropped = deliver_dropped(call->policy);
    if (outcome_is_from_cache(delivery->outcome))
        deliver_failure(call, 503, SPAN(MEMORY_REFUSAL));
    else
        deliver_upstream_failure(call, &dropped);
}

void deliver(struct call *call, const struct cached_response *response,
             const struct delivery *delivery)
{
    if (!deliver_needs_render(call, response, delivery))
        finish_with_view(call, response, delivery);
    else if (!deliver_shared_view(call, response, delivery))
        start_work(call, (struct view_source){response}, delivery);
}

void deliver_stored(struct call *call, const struct cached_response *head,
                    const struct entry_range *range, const struct delivery *delivery)
{
    start_work(call, (struct view_source){head, range}, delivery);
}

void deliver_cancel(struct call *call)
{
    response_cache_leave(&call->pending->waiter);
    free(call->pending);
}
