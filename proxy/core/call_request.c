#include "proxy/core/call_request.h"

#include "proxy/loop/timer.h"

static enum structured_content structured_content_of(const struct policy *policy)
{
    if (policy_keeps_schema(policy) && policy->output_schema.n > 0)
        return STRUCTURED_TYPED;
    return policy->rule.structured_content ? STRUCTURED_ENVELOPE : STRUCTURED_NONE;
}

static struct view_options default_view(const struct policy *policy, bool wants_envelope)
{
    struct view_options view = view_options_plain(&policy->settings->counter);
    view.max_tokens = policy->mode == RESULT_PASSTHROUGH ? 0 : policy->rule.max_tokens;
    view.format =
        (enum view_format)(wants_envelope ? policy->rule.rest_format : policy->rule.format);
    view.structured = structured_content_of(policy);
    view.with_blocks = wants_envelope;
    return view;
}

struct view_options request_stored_view(const struct request *request)
{
    const struct policy *policy = request->policy;
    const struct rule *rule = &policy->rule;
    bool serves_both = !policy_is_passthrough(policy) && rule->structured_content &&
                       (int)rule->format == VIEW_JSON && rule->format == rule->rest_format;
    return default_view(policy, request->origin == ORIGIN_REST && !serves_both);
}

static bool shows_apps(const struct caller *caller)
{
    return js_get(js_get(caller->capabilities, "extensions"), "io.modelcontextprotocol/ui").n > 0;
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

struct view_options request_view(const struct request *request)
{
    const struct policy *policy = request->policy;
    struct view_options view = default_view(policy, request_wants_envelope(request));
    if (view.structured == STRUCTURED_TYPED && request->caller.era == ERA_LEGACY &&
        !policy->has_object_schema)
        view.structured = STRUCTURED_WRAPPED;
    view.shows_apps = policy->normalize.tool.is_app && policy_is_passthrough(policy) &&
                      shows_apps(&request->caller);
    if (request->origin == ORIGIN_PROXY)
        view.max_tokens = 0;
    if (request->client != NULL)
        apply_options(&view, &request->client->defaults);
    apply_options(&view, &request->options);
    view.raw = request->options.raw && request_is_tool(request);
    if (view.raw) {
        view.max_tokens = 0;
        view.format = VIEW_JSON;
    }
    return view;
}

bool request_may_need_other_view(const struct request *request)
{
    struct view_options view = request_view(request);
    return view.with_blocks || view.raw || view.max_tokens > 0 || request->options.query.n > 0 ||
           request->policy->rule.query != NULL;
}

/* Connecting, listing and following a task do not count, or a low rate would lock a client out. */
static bool counts_towards_rates(const struct request *request)
{
    if (request_is_tool(request))
        return request->origin != ORIGIN_TASK && request->origin != ORIGIN_KEEP_WARM;
    return span_is(request->method, "resources/read") || span_is(request->method, "prompts/get") ||
           span_is(request->method, "completion/complete");
}

unsigned request_take_rate(const struct request *request, enum client_limit limit)
{
    struct client *client = request->client;
    if (client == NULL || client->rates[limit].count == 0 || !counts_towards_rates(request))
        return 0;
    uint64_t wait_us = rate_take(client->rates[limit], &client->buckets[limit], clock_now_us());
    return (unsigned)((wait_us + 999999) / 1000000);
}

/* `sent_arguments` travel beside the params, which then have {} in their place. */
static void write_params(struct buf *out, const struct request *request)
{
    struct span params = request->params, arguments = request->arguments;
    bool are_beside = request->sent_arguments != NULL;
    if (request_is_tool(request) && params.n == 0) {
        buf_add_string(out, "{\"name\":");
        js_quote(out, request->name);
        js_add_member(out, "arguments", arguments.n > 0 && !are_beside ? arguments : SPAN("{}"));
        buf_add_char(out, '}');
    } else if (are_beside && (uintptr_t)arguments.p - (uintptr_t)params.p < params.n) {
        buf_add(out, span_between(params.p, arguments.p));
        buf_add_string(out, "{}");
        buf_add(out, span_between(arguments.p + arguments.n, params.p + params.n));
    } else {
        buf_add(out, params);
    }
}

struct blob *request_copy(struct request *copy, const struct request *request)
{
    *copy = *request;
    copy->arguments = copy->meta = copy->options.query = SPAN_NONE;
    policy_ref(copy->policy);
    blob_ref(copy->sent_arguments);

    struct caller *caller = &copy->caller;
    enum { SPANS = 7 };
    struct span *spans[SPANS] = {&copy->params,     &copy->method,         &copy->name,
                                 &caller->headers,  &caller->capabilities, &caller->info,
                                 &caller->log_level};
    struct buf bytes = {0};
    write_params(&bytes, request);
    copy->params.n = bytes.n;
    for (size_t i = 1; i < SPANS; i++)
        buf_add(&bytes, *spans[i]);
    struct blob *owner = blob_take(&bytes);
    for (size_t i = 0, at = 0; i < SPANS; at += spans[i++]->n)
        spans[i]->p = spans[i]->n > 0 || spans[i]->p != NULL ? owner->bytes.p + at : NULL;
    return owner;
}

void request_free(struct request *request)
{
    blob_unref(request->sent_arguments);
    policy_unref(request->policy);
}
