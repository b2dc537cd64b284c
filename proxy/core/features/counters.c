#include "proxy/core/features/counters.h"

#include "proxy/core/call.h"
#include "proxy/core/flight/flight.h"
#include "proxy/loop/timer.h"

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
    if (response != NULL) {
        stats->stale_if_error += served->outcome == OUTCOME_STALE && call->delivery.view.stale;
        stats->tokens += response->tokens;
        stats->original_tokens += response->original_tokens;
        if (response->execution_time_ms > took_us / 1000 && served->outcome != OUTCOME_MISS &&
            served->outcome != OUTCOME_BYPASS)
            stats->saved_ms += response->execution_time_ms - took_us / 1000;
    }
    if (request->client != NULL) {
        request->client->calls[served->outcome]++;
        request->client->failures += served->code != 0;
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

static void count_failure(struct feature *feature, struct flight *flight, int code,
                          struct span message)
{
    struct stats *stats = flight->request.policy->stats;
    if (flight->slots[feature->slot].number++ > 0)
        return;
    stats->upstream_failures++;
    stats->is_failing = shows_failing_tool(code);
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
    count_failure(feature, flight, 504, SPAN("the upstream did not answer within the timeout"));
}

static enum hook_result count_reply(struct feature *feature, struct flight *flight)
{
    struct stats *stats = flight->request.policy->stats;
    bool was_late = flight->slots[feature->slot].number > 0;
    int code = flight_code(flight);
    if (flight->request.origin == ORIGIN_PROXY || flight->write.imported != NULL)
        return HOOK_GO_ON;
    if (code != 0) {
        struct buf scratch = {0};
        count_failure(feature, flight, code,
                      flight->reply.kind == REPLY_FAILURE
                          ? flight->reply.text
                          : js_text(js_get(flight->response.answer.payload, "message"), &scratch));
        buf_free(&scratch);
    }
    if (flight->reply.kind == REPLY_FAILURE || shows_failing_tool(code))
        return HOOK_GO_ON;
    if (flight->suspect != NULL) {
        stats->is_failing = true;
        stats_note_failure(stats, code, span_of(flight->suspect));
    } else {
        stats->answers++;
        stats->answer_ms += flight->response.execution_time_ms;
        stats->is_failing &= was_late;
    }
    return HOOK_GO_ON;
}

static void free_feature(struct feature *feature)
{
    free(feature);
}

void counters_add(struct pipeline *pipeline)
{
    struct feature *feature = xmalloc(sizeof *feature);
    *feature = (struct feature){.done = on_done,
                                .before_ask = before_ask,
                                .timed_out = on_timed_out,
                                .before_store = count_reply,
                                .free = free_feature};
    pipeline_add(pipeline, feature);
}
