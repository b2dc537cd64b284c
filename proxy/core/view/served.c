#include "proxy/core/view/served.h"

#include <assert.h>

#include "base/memory.h"
#include "proxy/core/entry/selector.h"

void served_set_response(struct served *served, const struct cached_response *response)
{
    assert(!served_is_set(served));
    served->own_response = *response;
    blob_ref(response->owner);
    served->response = &served->own_response;
    served->code = response->answer.code;
}

void served_set_passed(struct served *served, const struct upstream_reply *reply, int code)
{
    assert(!served_is_set(served));
    served->own_reply = *reply;
    blob_ref(reply->owner);
    served->passed = &served->own_reply;
    served->code = code;
}

void served_free(struct served *served)
{
    cached_response_free(&served->own_response);
    blob_unref(served->own_reply.owner);
}

/* Failures */

struct upstream_reply failure_with_owner(const struct upstream_reply *failure)
{
    struct upstream_reply copy = *failure;
    struct buf bytes = {0};
    buf_add(&bytes, failure->text);
    buf_add(&bytes, failure->challenge);
    copy.owner = blob_take(&bytes);
    copy.text.p = copy.owner->bytes.p;
    copy.challenge = span_after(copy.owner->bytes, copy.text.n);
    return copy;
}

/* Clients and gateways retry a 503 by themselves, which would repeat a write. */
struct upstream_reply failure_of_dropped(const struct policy *policy)
{
    struct span why = policy->method == NULL
                          ? SPAN("The tool has run, but its answer was dropped: the proxy holds "
                                 "as much for its clients as max_memory allows")
                          : SPAN(MEMORY_REFUSAL);
    bool may_retry = !rule_invalidates(&policy->rule);
    return (struct upstream_reply){REPLY_FAILURE, why, .status = may_retry ? 503 : 502,
                                   .retry_after_s = may_retry};
}

void served_set_failure(struct served *served, const struct request *request,
                        const struct upstream_reply *failure)
{
    assert(!served_is_set(served) && failure->kind == REPLY_FAILURE);
    served->own_reply = failure_with_owner(failure);
    served->challenge = served->own_reply.challenge;
    served->retry_after_s = failure->retry_after_s;
    served->denial = failure->status == 401 || failure->status == 403 ? failure->status : 0;
    if (!request_is_tool(request)) {
        served->passed = &served->own_reply;
        served->code = failure->status;
        return;
    }
    struct cached_response response;
    cached_response_failure(&response, failure->status, failure->text,
                            (struct view_request){.endpoint = request->name,
                                                  .view = request_view(request),
                                                  .counter = &request->policy->settings->counter});
    response.original_tokens = response.tokens; /* it saves nothing, and adds nothing */
    served_set_response(served, &response);
    cached_response_free(&response);
}

void served_fail(struct served *served, const struct request *request, int code,
                 struct span message)
{
    /* While a tool is failing, the upstream's failure tells the operator more than ours. */
    if (request_is_counted(request) && !request->policy->stats->is_failing)
        stats_note_failure(request->policy->stats, code, message);
    served_set_failure(served, request,
                       &(struct upstream_reply){REPLY_FAILURE, message, .status = code,
                                                .retry_after_s = code == 503});
}

void served_refuse(struct served *served, const struct request *request, int code,
                   const char *format, ...)
{
    struct buf message = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&message, format, args);
    va_end(args);
    served_fail(served, request, code, buf_span(&message));
    served->refused = true;
    buf_free(&message);
}

void served_refuse_query(struct served *served, const struct request *request)
{
    struct cached_response response;
    struct cached_response nothing = {.timestamp_ms = moment_now().wall_ms,
                                      .answer.payload = SPAN("null")};
    struct view_request how = {request->name, request_view(request),
                               &request->policy->settings->counter,
                               .selector = {SELECT_QUERY, request->options.query}};
    how.view.raw = false;
    selector_render(&response, &nothing, &how);
    served_set_response(served, &response);
    cached_response_free(&response);
    served->refused = true;
}

void served_refuse_rate(struct served *served, const struct request *request,
                        enum client_limit limit, unsigned seconds)
{
    const struct client_config *config = request->client->config;
    const char *key = limit == LIMIT_CALLS ? "rate" : "upstream_rate";
    const char *rate = config == NULL         ? ""
                       : limit == LIMIT_CALLS ? config->rate
                                              : config->upstream_rate;
    char *why =
        xformat("too many calls: this client's %s is %s%s; try again in %u s", key, rate,
                limit == LIMIT_CALLS ? "" : ", though cached answers are still served", seconds);
    request->client->limited++;
    client_log_refusal(request->client, "it is beyond its %s of %s", key, rate);
    served_fail(served, request, 429, span_of(why));
    served->outcome = OUTCOME_BYPASS;
    served->detail = "rate";
    served->retry_after_s = seconds;
    free(why);
}
