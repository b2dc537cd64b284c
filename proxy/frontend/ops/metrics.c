/* GET /metrics, in Prometheus' text format. Labels come from the registry, never from a caller. */
#include <inttypes.h>

#include "base/memory.h"
#include "proxy/frontend/ops/ops.h"
#include "proxy/loop/timer.h"

#define PREFIX "ergo_mcp_proxy_"

/* The value of a sample is `value` / `per_unit`, since the format wants seconds. */
enum { WHOLE = 1, MILLISECONDS = 1000, MICROSECONDS = 1000000 };

struct family {
    const char *name, *type, *help;
    unsigned per_unit;

    /* For a family with samples for each endpoint. */
    void (*write)(struct buf *out, const struct family *family, const char *labels,
                  const struct stats *stats);
    size_t offset; /* of a counter in the stats */
};

static void write_heading(struct buf *out, const struct family *f)
{
    buf_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", f->name, f->help, f->name,
               f->type);
}

static void end_sample(struct buf *out, uint64_t value, unsigned per_unit)
{
    if (per_unit == WHOLE)
        buf_printf(out, " %" PRIu64 "\n", value);
    else
        buf_printf(out, " %.15g\n", (double)value / per_unit);
}

static void write_counter(struct buf *out, const struct family *f, const char *labels,
                          const struct stats *stats)
{
    buf_printf(out, PREFIX "%s{%s}", f->name, labels);
    end_sample(out, *(const uint64_t *)((const char *)stats + f->offset), f->per_unit);
}

/* All but the closing brace. */
static void open_sample(struct buf *out, const struct family *f, const char *suffix,
                        const char *labels, enum outcome outcome)
{
    buf_printf(out, PREFIX "%s%s{%s,outcome=\"%s\"", f->name, suffix, labels,
               outcome_name(outcome));
}

static void write_calls(struct buf *out, const struct family *f, const char *labels,
                        const struct stats *stats)
{
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        open_sample(out, f, "", labels, outcome);
        buf_printf(out, "} %" PRIu64 "\n", stats->calls[outcome].count);
    }
}

/* A histogram appears with its first call, or each tool would cost a hundred series. */
static void write_durations(struct buf *out, const struct family *f, const char *labels,
                            const struct stats *stats)
{
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        const struct histogram *h = &stats->calls[outcome];
        if (h->count == 0)
            continue;
        uint64_t below = 0;
        for (size_t i = 0; i < LATENCY_BOUNDS; i++) {
            below += h->buckets[i];
            open_sample(out, f, "_bucket", labels, outcome);
            buf_printf(out, ",le=\"%g\"} %" PRIu64 "\n", (double)latency_bounds_us[i] / f->per_unit,
                       below);
        }
        open_sample(out, f, "_bucket", labels, outcome);
        buf_printf(out, ",le=\"+Inf\"} %" PRIu64 "\n", h->count);
        open_sample(out, f, "_sum", labels, outcome);
        buf_add_char(out, '}');
        end_sample(out, h->sum_us, f->per_unit);
        open_sample(out, f, "_count", labels, outcome);
        buf_printf(out, "} %" PRIu64 "\n", h->count);
    }
}

#define COUNTER(name, field, per_unit, help)                                                       \
    {                                                                                              \
        name, "counter", help, per_unit, write_counter, offsetof(struct stats, field)              \
    }

static const struct family endpoint_families[] = {
    {"calls_total", "counter", "Tool calls that were answered.", WHOLE, write_calls},
    {"call_duration_seconds", "histogram", "Time from a call's arrival to its answer.",
     MICROSECONDS, write_durations},
    COUNTER("call_failures_total", failures, WHOLE, "Calls that were answered with a failure."),
    COUNTER("repeated_calls_total", repeats, WHOLE, "Uncached calls that repeated a recent one."),
    COUNTER("tokens_total", tokens, WHOLE, "Tokens in the envelopes that were sent."),
    COUNTER("original_tokens_total", original_tokens, WHOLE,
            "Tokens that the upstream's own answers would have cost in their place."),
    {"endpoint_failing", "gauge", "Whether the tool is failing, or its answers are suspect.", WHOLE,
     write_counter, offsetof(struct stats, is_failing)},
    COUNTER("upstream_calls_total", upstream_calls, WHOLE, "Tool calls sent to the upstream."),
    COUNTER("upstream_failures_total", upstream_failures, WHOLE, "Upstream calls that failed."),
    COUNTER("upstream_timeouts_total", upstream_timeouts, WHOLE, "Upstream calls that timed out."),
    COUNTER("upstream_saved_seconds_total", saved_ms, MILLISECONDS,
            "Upstream time that callers did not wait for again."),
};

static const char *label_of(struct buf *label, const char *kind, const char *name)
{
    label->n = 0;
    buf_printf(label, "%s=\"", kind);
    for (; *name != '\0'; name++) {
        if (strchr("\\\"\n", *name) != NULL)
            buf_add_char(label, '\\');
        buf_add_char(label, (char)(*name == '\n' ? 'n' : *name));
    }
    buf_add_char(label, '"');
    return buf_string(label);
}

/* Runs on the worker pool if there are many tools. */
static void write_scrape(void *context, struct buf *out)
{
    const struct snapshot *snapshot = context;
    struct buf label = {0};
    buf_add(out, buf_span(&snapshot->head));
    for (size_t i = 0; i < COUNT(endpoint_families); i++) {
        const struct family *f = &endpoint_families[i];
        write_heading(out, f);
        for (const struct tool_row *row = snapshot->rows; row < snapshot->rows + snapshot->count;
             row++)
            f->write(out, f, label_of(&label, "endpoint", row->policy->name), &row->stats);
        f->write(out, f, label_of(&label, "endpoint", ""), &snapshot->unlisted);
    }
    buf_free(&label);
}

static void write_watches(struct buf *out, const struct core *core)
{
    struct buf label = {0};
    write_heading(out, &(struct family){"watch_up", "gauge", "Whether the last poll succeeded."});
    const struct watch_status *w;
    for (size_t i = 0; (w = core_watch(core, i)) != NULL; i++)
        if (w->has_polled)
            buf_printf(out, PREFIX "watch_up{%s} %d\n", label_of(&label, "watch", w->config->name),
                       !w->is_failing);
    buf_free(&label);
}

static void write_clients(struct buf *out, const struct clients *clients)
{
    static const struct family families[] = {
        {"client_calls_total", "counter", "Tool calls of a named client."},
        {"client_failures_total", "counter", "Those that were answered with a failure.",
         .offset = offsetof(struct client, failures)},
        {"client_tokens_total", "counter", "Tokens in the envelopes that it was sent.",
         .offset = offsetof(struct client, tokens)},
        {"client_rate_limited_total", "counter", "Its calls that were beyond a rate.",
         .offset = offsetof(struct client, limited)},
    };
    struct buf label = {0};
    for (const struct family *f = families; clients->count > 0 && f < families + COUNT(families);
         f++) {
        write_heading(out, f);
        const struct client *client;
        STAILQ_FOREACH(client, &clients->all, link)
        {
            const char *labels = label_of(&label, "client", client->name);
            for (enum outcome outcome = 0; f->offset == 0 && outcome < OUTCOME_COUNT; outcome++) {
                open_sample(out, f, "", labels, outcome);
                buf_printf(out, "} %" PRIu64 "\n", client->calls[outcome]);
            }
            if (f->offset != 0)
                buf_printf(out, PREFIX "%s{%s} %" PRIu64 "\n", f->name, labels,
                           *(const uint64_t *)((const char *)client + f->offset));
        }
    }
    buf_free(&label);
}

struct total {
    const char *name, *help;
    uint64_t value;
};

static void write_each(struct buf *out, const struct total *totals, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = totals[i].name;
        const char *type = span_ends(span_of(name), "_total") ? "counter" : "gauge";
        write_heading(out, &(struct family){name, type, totals[i].help});
        buf_printf(out, PREFIX "%s %" PRIu64 "\n", name, totals[i].value);
    }
}

static void write_fleet(struct buf *out, const struct fleet *fleet)
{
    const struct fleet_counts *c = &fleet->counts;
    const struct total totals[] = {
        {"shared_up", "Whether the proxy is in step with its fleet.", fleet->state == FLEET_JOINED},
        {"shared_full", "Whether the shared store refused the last answer.", fleet->is_full},
        {"shared_members", "Proxies that are connected, this one too.", fleet->members},
        {"shared_unpublished_events", "Invalidations yet to be published.", fleet->outbox_count},
        {"shared_hits_total", "Local misses that the shared store answered.", c->hits},
        {"shared_misses_total", "Local misses that it did not answer.", c->misses},
        {"shared_lease_waits_total", "Local misses that waited for another proxy.", c->waits},
        {"shared_refused_frames_total", "Damaged or foreign frames.", c->refused_frames},
        {"shared_writes_total", "Answers put in the shared store.", c->writes},
        {"shared_write_failures_total", "Answers that it did not take.", c->failed_writes},
        {"shared_outages_total", "Times that the proxy went on alone.", c->outages},
        {"shared_resets_total", "Times that lost events invalidated all entries.", c->resets},
        {"shared_unconfirmed_total", "Writes and purges not confirmed by all.", c->unconfirmed},
    };
    write_each(out, totals, COUNT(totals));
}

static void write_totals(struct buf *out, struct ops ops)
{
    struct core *core = ops.core;
    struct upstream_status upstream = upstream_status(core->upstream);
    struct store_usage cache = store_usage(core->cache.store);
    struct buf restart_keys = {0};
    config_restart_keys(core->launched->config, core->settings->config, &restart_keys);
    const struct total totals[] = {
        {"upstream_up", "Whether the upstream is usable.", upstream.usable},
        {"upstream_healthy", "Whether no health check is failing.", !core->pipeline.is_unhealthy},
        {"upstream_frozen", "Whether a child answers neither a request nor a ping.",
         upstream.frozen_ms > 0},
        {"upstream_needs_sign_in", "Whether somebody has to run login.", upstream.needs_sign_in},
        {"config_last_reload_successful", "0 from a refused reload until one succeeds.",
         core->refused_reload.at_ms == 0},
        {"config_needs_restart", "Whether a changed setting waits for a restart.",
         restart_keys.n > 0},
        {"unknown_tool_calls_total", "Failed calls to tools that the upstream does not list.",
         core->registry.unknown.count},
        {"upstream_restarts_total", "Restarts of the upstream.", upstream.restarts},
        {"upstream_running_calls", "Requests that the upstream is working on.", upstream.running},
        {"upstream_queued_calls", "Requests that wait for max_concurrent.", upstream.queued},
        {"cache_up", "Whether the cache directory is usable.", cache.usable},
        {"cache_entries", "Answers in the cache.", cache.entries},
        {"cache_size_bytes", "Bytes in the cache.", cache.bytes},
        {"cache_max_size_bytes", "The cache's max_size.", cache.max_size},
        {"cache_evictions_total", "Entries removed to make room.", cache.evictions},
        {"cache_write_failures_total", "Writes to the cache that failed.", cache.failed_writes},
        {"connections", "Open HTTP connections.", ops.connections},
        {"sessions", "MCP sessions in memory.", ops.sessions},
        {"client_memory_bytes", "Memory held on behalf of clients.", memory_used()},
        {"client_max_memory_bytes", "The limit on it, max_memory.", memory_limit()},
        {"uptime_seconds", "Time since the start.", (loop_now_ms() - core->started_ms) / 1000},
    };
    write_each(out, totals, COUNT(totals));
    buf_free(&restart_keys);
    if (core_fleet(core) != NULL)
        write_fleet(out, core_fleet(core));
    write_heading(out, &(struct family){"build_info", "gauge", "The proxy's version."});
    buf_add_string(out, PREFIX "build_info{version=\"" PROJECT_VERSION "\"} 1\n");
}

void ops_serve_metrics(struct ops ops, struct exchange *x)
{
    struct snapshot *snapshot = snapshot_new(&ops.core->registry);
    write_totals(&snapshot->head, ops);
    write_clients(&snapshot->head, &ops.core->clients);
    write_watches(&snapshot->head, ops.core);
    http_reply_later(x, "text/plain; version=0.0.4; charset=utf-8", snapshot_size(snapshot),
                     write_scrape, snapshot_free, snapshot);
}
