/* The figures behind the status page. They are plain counts; the page derives the rest. */
#include "normalize/json/json.h"
#include "proxy/faces/ops/ops.h"
#include "proxy/loop/timer.h"

static void add_name(struct buf *out, const char *name)
{
    js_comma(out);
    buf_printf(out, "\"%s\":", name);
}

static void add_number(struct buf *out, const char *name, uint64_t number)
{
    add_name(out, name);
    buf_add_uint(out, number);
}

static void add_text(struct buf *out, const char *name, struct span text)
{
    add_name(out, name);
    js_quote(out, text);
}

static void add_switch(struct buf *out, const char *name, bool on)
{
    js_add_member(out, name, on ? SPAN("true") : SPAN("false"));
}

static void open_object(struct buf *out, const char *name)
{
    add_name(out, name);
    buf_add_char(out, '{');
}

static void add_stats(struct buf *out, const struct stats *stats)
{
    open_object(out, "calls");
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        open_object(out, outcome_name(outcome));
        add_number(out, "count", stats->calls[outcome].count);
        add_number(out, "total_us", stats->calls[outcome].sum_us);
        buf_add_char(out, '}');
    }
    buf_add_char(out, '}');
    add_number(out, "failures", stats->failures);
    add_number(out, "repeats", stats->repeats);
    add_number(out, "tokens", stats->tokens);
    add_number(out, "saved_ms", stats->saved_ms);
}

static void add_endpoint(struct buf *out, const struct endpoint *endpoint)
{
    struct buf rule = {0};
    rule_describe(&rule, &endpoint->policy->rule);
    js_comma(out);
    buf_add_char(out, '{');
    add_text(out, "name", span_of(endpoint->name));
    add_text(out, "rule", buf_span(&rule));
    add_switch(out, "cached", endpoint->policy->rule.ttl_ms > 0);
    add_switch(out, "writes", endpoint->writes);
    add_switch(out, "listed", endpoint->listed);
    add_switch(out, "built_in", endpoint->built_in);
    add_stats(out, &endpoint->stats);
    buf_add_char(out, '}');
    buf_free(&rule);
}

static void add_upstream(struct buf *out, struct upstream_status status)
{
    open_object(out, "upstream");
    add_switch(out, "usable", status.usable);
    add_text(out, "name", span_of(status.name));
    add_text(out, "transport", span_of(status.transport));
    add_text(out, "revision", span_of(status.version));
    add_text(out, "problem", span_of(status.problem));
    add_number(out, "restarts", status.restarts);
    add_number(out, "running", status.running);
    add_number(out, "queued", status.queued);
    buf_add_char(out, '}');
}

static void add_cache(struct buf *out, struct store_usage usage, bool off)
{
    open_object(out, "cache");
    add_switch(out, "usable", usage.usable);
    add_switch(out, "off", off);
    add_number(out, "entries", usage.entries);
    add_number(out, "bytes", usage.bytes);
    add_number(out, "max_size", usage.max_size);
    add_number(out, "evictions", usage.evictions);
    add_number(out, "failed_writes", usage.failed_writes);
    buf_add_char(out, '}');
}

void ops_write_snapshot(struct buf *out, const struct router *router)
{
    struct core *core = router->core;
    buf_add_char(out, '{');
    add_text(out, "version", SPAN(PROJECT_VERSION));
    add_number(out, "uptime_ms", loop_now_ms() - core->started_ms);
    add_number(out, "connections", http_server_connections(router->server));
    add_number(out, "sessions", mcp_sessions(router->mcp));
    add_upstream(out, upstream_status(core->upstream));
    add_cache(out, store_usage(core->store), core->settings->config->cache.off);

    buf_add_string(out, ",\"endpoints\":[");
    const struct endpoint *endpoint;
    TAILQ_FOREACH (endpoint, &core->catalog.endpoints, link)
        if (!endpoint->policy->rule.hide)
            add_endpoint(out, endpoint);
    buf_add_char(out, ']');
    open_object(out, "unlisted");
    add_stats(out, &core->catalog.unlisted);
    buf_add_string(out, "}}");
}
