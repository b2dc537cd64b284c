#include "proxy/core/rate_limit.h"

#include "proxy/core/deliver.h"
#include "proxy/loop/timer.h"

/* Connecting, listing and following a task do not count, or a low rate would lock a client out. */
static bool counts(const struct call *call)
{
    if (call_is_tool(call))
        return call->origin != ORIGIN_TASK;
    return span_is(call->method, "resources/read") || span_is(call->method, "prompts/get") ||
           span_is(call->method, "completion/complete");
}

static uint64_t wait_us_of(const struct call *call, enum client_limit limit)
{
    struct client *client = call->client;
    if (client == NULL || client->rates[limit].count == 0 || !counts(call))
        return 0;
    return rate_take(client->rates[limit], &client->buckets[limit], clock_now_us());
}

bool rate_limit_take(const struct call *call, enum client_limit limit)
{
    return wait_us_of(call, limit) == 0;
}

bool rate_limit_admit(struct call *call, enum client_limit limit)
{
    uint64_t wait_us = wait_us_of(call, limit);
    if (wait_us == 0)
        return true;
    const struct client_config *config = call->client->config;
    unsigned seconds = (unsigned)((wait_us + 999999) / 1000000);
    const char *key = limit == LIMIT_CALLS ? "rate" : "upstream_rate";
    const char *rate = config == NULL         ? ""
                       : limit == LIMIT_CALLS ? config->rate
                                              : config->upstream_rate;
    char *why =
        xformat("too many calls: this client's %s is %s%s; try again in %u s", key, rate,
                limit == LIMIT_CALLS ? "" : ", though cached answers are still served", seconds);
    call->client->limited++;
    client_log_refusal(call->client, "it is beyond its %s of %s", key, rate);
    call->outcome = OUTCOME_BYPASS;
    call->served.detail = "rate";
    call->served.retry_after_s = seconds;
    deliver_failure(call, 429, span_of(why));
    free(why);
    return false;
}
