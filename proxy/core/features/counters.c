/* Counts calls and flights for the metrics and the status page, and writes the access log. */
#include "proxy/core/call.h"
#include "proxy/core/feature_list.h"
#include "proxy/core/flight/flight.h"
#include "proxy/loop/timer.h"

struct counters {
    struct feature feature;
    bool has_outage;     /* some tool is failing with CAUSE_OUTAGE */
    uint64_t loss_at_ms; /* of the last lost child or connection that has been made up for */
};

/* Calls */

static void log_call(const struct call *call, uint64_t took_us)
{
    const struct served *served = &call->served;
    const struct client *client = call->request.client;
    struct buf line = {0};
    js_quote(&line, call->request.name);
    buf_printf(&line, " outcome=%s status=%d duration_ms=%.3f", outcome_name(served->outcome),
               served->code != 0 ? served->code : 200, (double)took_us / 1000);
    if (served->key[0] != '\0')
        buf_printf(&line, " key=%s", served->key);
    if (served->detail != NULL)
        buf_printf(&line, " detail=%s", served->detail);
    if (served->not_stored != NULL)
        buf_printf(&line, " not_stored=%s", served->not_stored);
    if (client != NULL) {
        struct span name = span_of(client->name);
        buf_add_string(&line, " client=");
        (strpbrk(name.p, " =\"\\") != NULL ? js_quote : buf_add)(&line, name);
    }
    log_access("endpoint=%s", buf_string(&line));
    buf_free(&line);
}

/* A name that is in no list of ours may still be a tool for this caller, so only a failure counts,
 * and only one that an outage or a limit does not explain. */
static void note_if_unknown(const struct call *call)
{
    struct registry *registry = call->pipeline->registry;
    const struct endpoint *endpoint = call->endpoint;
    int code = call->served.code;
    if (registry->known && code != 429 && code != 503 && code != 504 &&
        (endpoint == NULL || (!endpoint->listed && !endpoint->built_in)))
        stats_note_unknown(&registry->unknown, call->request.name);
}

static void on_done(struct feature *feature, struct call *call)
{
    (void)feature;
    const struct request *request = &call->request;
    const struct served *served = &call->served;
    const struct cached_response *response = served->response;
    struct stats *stats = request->policy->stats;
    if (!request_is_counted(request))
        return;
    uint64_t took_us = clock_now_us() - request->started_us;
    histogram_add(&stats->calls[served->outcome], took_us);
    stats->failures += served->code != 0;
    bool replaces_failure = served->outcome == OUTCOME_STALE && call->delivery.view.notes.stale;
    stats->stale_if_error += replaces_failure;
    if (!outcome_is_from_cache(served->outcome)) {
        reasons_add(&stats->missed, served->detail);
        reasons_add(&stats->not_stored, served->not_stored);
    }
    if (response != NULL) {
        stats->tokens += response->tokens;
        stats->original_tokens += response->original_tokens;
        if (response->execution_time_ms > took_us / 1000 && served->outcome != OUTCOME_MISS &&
            served->outcome != OUTCOME_BYPASS)
            stats->saved_ms += response->execution_time_ms - took_us / 1000;
    }
    if (request->client != NULL) {
        request->client->calls[served->outcome]++;
        request->client->failures += served->code != 0;
        request->client->stale_if_error += replaces_failure;
        request->client->tokens += response != NULL ? response->tokens : 0;
    }
    if (request->policy->rule.ttl_ms == 0 && request->cache_use < CACHE_BYPASS &&
        served->key[0] != '\0')
        stats_note_uncached(stats, &request->key);
    if (served->code != 0)
        note_if_unknown(call);
    if (request->policy->settings->config->server.access_log)
        log_call(call, took_us);
}

/* Flights. The slot says whether one has failed, since after a timeout it may fail again. */

static bool shows_failing_tool(int code)
{
    return code_is_upstream_failure(code) || code == 401 || code == 403;
}

/* `code` is 0 for a suspect answer. */
static void mark_failing(struct counters *counters, const struct flight *flight, int code,
                         struct span message)
{
    struct stats *stats = flight->request.policy->stats;
    struct upstream_status upstream = upstream_status(flight->pipeline->upstream);
    bool is_unanswered = flight->state < FLIGHT_BUILDING || flight->reply.kind == REPLY_FAILURE;
    bool is_outage = flight->pipeline->is_unhealthy ||
                     (is_unanswered && (!upstream.usable || upstream.frozen_ms > 0));
    counters->has_outage |= is_outage;
    stats->is_failing = true;
    stats->cause = is_outage ? CAUSE_OUTAGE : is_unanswered ? CAUSE_NO_ANSWER : CAUSE_TOOL;
    stats_note_failure(stats, code, message);
}

/* The upstream has given a good answer, be it to a poll or for the tool list after a restart. So
 * the tools that failed only because it was away need no call of their own to be cleared. */
static void note_recovery(struct counters *counters, const struct pipeline *pipeline)
{
    uint64_t loss_at_ms = upstream_status(pipeline->upstream).last_loss->at_ms;
    bool is_replaced = loss_at_ms != counters->loss_at_ms;
    if (pipeline->is_unhealthy || (!is_replaced && !counters->has_outage))
        return;
    struct endpoint *e;
    TAILQ_FOREACH (e, &pipeline->registry->endpoints, link)
        if (e->stats.cause == CAUSE_OUTAGE || (e->stats.cause == CAUSE_NO_ANSWER && is_replaced))
            e->stats.is_failing = false;
    counters->has_outage = false;
    counters->loss_at_ms = loss_at_ms;
}

/* A code such as 404 neither starts nor ends a tool's failing, nor hides what it failed with. */
static void count_failure(struct counters *counters, struct flight *flight, int code,
                          struct span message)
{
    struct stats *stats = flight->request.policy->stats;
    if (flight->slots[counters->feature.slot].number++ > 0)
        return;
    stats->upstream_failures++;
    if (shows_failing_tool(code))
        mark_failing(counters, flight, code, message);
    else if (!stats->is_failing)
        stats_note_failure(stats, code, message);
}

static enum hook_result before_ask(struct feature *feature, struct flight *flight)
{
    (void)feature;
    flight->request.policy->stats->refreshes +=
        flight->leader == NULL || flight->request.origin == ORIGIN_KEEP_WARM;
    return HOOK_GO_ON;
}

static void on_timed_out(struct feature *feature, struct flight *flight)
{
    if (flight->request.origin == ORIGIN_PROXY)
        return;
    flight->request.policy->stats->upstream_timeouts++;
    count_failure(CONTAINER_OF(feature, struct counters, feature), flight, 504,
                  SPAN("the upstream did not answer within the timeout"));
}

static enum hook_result count_reply(struct feature *feature, struct flight *flight)
{
    struct counters *counters = CONTAINER_OF(feature, struct counters, feature);
    struct stats *stats = flight->request.policy->stats;
    bool was_late = flight->slots[feature->slot].number > 0;
    int code = flight_code(flight);
    if (flight->write.imported != NULL)
        return HOOK_GO_ON;
    if (code == 0 && flight->suspect == NULL)
        note_recovery(counters, flight->pipeline);
    if (flight->request.origin == ORIGIN_PROXY)
        return HOOK_GO_ON;
    if (code != 0) {
        struct buf scratch = {0};
        count_failure(counters, flight, code,
                      flight->reply.kind == REPLY_FAILURE
                          ? flight->reply.text
                          : js_text(js_get(flight->response.answer.payload, "message"), &scratch));
        buf_free(&scratch);
    }
    if (flight->reply.kind == REPLY_FAILURE || shows_failing_tool(code))
        return HOOK_GO_ON;
    if (flight->suspect != NULL) {
        mark_failing(counters, flight, 0, span_of(flight->suspect));
    } else {
        stats->answers++;
        stats->answer_ms += flight->response.execution_time_ms;
        stats->is_failing &= was_late || code != 0;
    }
    return HOOK_GO_ON;
}

void counters_add(struct pipeline *pipeline)
{
    struct counters *counters = xcalloc(1, sizeof *counters);
    counters->feature = (struct feature){.done = on_done,
                                         .before_ask = before_ask,
                                         .timed_out = on_timed_out,
                                         .before_store = count_reply};
    pipeline_add(pipeline, &counters->feature);
}
