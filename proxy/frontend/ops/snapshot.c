/* The figures behind the status page. They are plain counts; the page derives the rest. */
#include <jansson.h>
#include <unistd.h>

#include "proxy/frontend/ops/ops.h"
#include "proxy/loop/timer.h"
#include "json/json.h"

enum { BYTES_PER_TOOL = 1024 };

struct snapshot *snapshot_new(const struct registry *registry)
{
    struct snapshot *snapshot =
        xmalloc(sizeof *snapshot + registry->by_name.count * sizeof *snapshot->rows);
    *snapshot = (struct snapshot){.unlisted = registry->unlisted};
    const struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link)
        if (!e->policy->rule.hide)
            snapshot->rows[snapshot->count++] =
                (struct tool_row){policy_ref(e->policy), e->listed, e->built_in, e->stats};
    return snapshot;
}

void snapshot_free(void *context)
{
    struct snapshot *snapshot = context;
    for (size_t i = 0; i < snapshot->count; i++)
        policy_unref(snapshot->rows[i].policy);
    buf_free(&snapshot->head);
    free(snapshot);
}

size_t snapshot_size(const struct snapshot *snapshot)
{
    return snapshot->head.n + snapshot->count * BYTES_PER_TOOL;
}

/* json_string() refuses invalid UTF-8, which a path or a child's error output may hold. */
static json_t *text(const char *string)
{
    struct buf quoted = {0};
    js_quote(&quoted, span_of(string));
    json_t *value = json_loadb(quoted.p, quoted.n, JSON_DECODE_ANY, NULL);
    buf_free(&quoted);
    return value;
}

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *describe_incident(const struct incident *incident)
{
    if (incident->at_ms == 0)
        return json_null();
    return json_pack("{so so}", "at_ms", number(incident->at_ms), "text", text(incident->text));
}

static json_t *describe_reasons(const struct reasons *reasons)
{
    json_t *counts = json_object();
    for (size_t i = 0; i < COUNT(reasons->items) && reasons->items[i].token != NULL; i++)
        json_object_set_new(counts, reasons->items[i].token, number(reasons->items[i].count));
    return counts;
}

static json_t *describe_stats(const struct stats *stats)
{
    json_t *calls = json_object();
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        json_object_set_new(calls, outcome_name(outcome),
                            json_pack("{so so}", "count", number(stats->calls[outcome].count),
                                      "total_us", number(stats->calls[outcome].sum_us)));
    const struct {
        const char *name;
        uint64_t value;
    } counts[] = {
        {"failures", stats->failures},
        {"repeats", stats->repeats},
        {"tokens", stats->tokens},
        {"original_tokens", stats->original_tokens},
        {"saved_ms", stats->saved_ms},
        {"upstream_failures", stats->upstream_failures},
        {"stale_if_error", stats->stale_if_error},
        {"refreshes", stats->refreshes},
        {"answers", stats->answers},
        {"answer_ms", stats->answer_ms},
    };
    json_t *row = json_pack(
        "{so sb sb si so so so}", "calls", calls, "failing",
        stats->is_failing && stats->last_code != 0, "suspect",
        stats->is_failing && stats->last_code == 0, "last_code", stats->last_code, "last_failure",
        describe_incident(&stats->last_failure), "missed", describe_reasons(&stats->missed),
        "not_stored", describe_reasons(&stats->not_stored));
    for (size_t i = 0; i < COUNT(counts); i++)
        json_object_set_new(row, counts[i].name, number(counts[i].value));
    return row;
}

/* Whether it only reads, and the configuration has not decided about caching it. */
static bool lacks_ttl(const struct tool_row *e)
{
    const struct rule *rule = &e->policy->rule;
    const struct config *config = e->policy->settings->config;
    return e->listed && !e->built_in && !config->cache.off && !rule->is_write &&
           rule->ttl_ms == 0 && rule->not_found_ttl_ms == 0 &&
           !rule_has_ttl_key(config, e->policy->name);
}

static json_t *describe_tool(const struct tool_row *e)
{
    struct buf rule = {0};
    rule_describe(&rule, &e->policy->rule);
    json_t *row = json_pack("{so so sb sb sb sb}", "name", text(e->policy->name), "rule",
                            text(buf_string(&rule)), "cached", e->policy->rule.ttl_ms > 0, "writes",
                            e->policy->rule.is_write, "listed", e->listed, "built_in", e->built_in);
    json_object_set_new(row, "lacks_ttl", json_boolean(lacks_ttl(e)));
    json_object_update_new(row, describe_stats(&e->stats));
    buf_free(&rule);
    return row;
}

static json_t *describe_upstream(struct upstream_status s)
{
    return json_pack("{sb sb so so so so so so so so so so}", "usable", s.usable, "needs_sign_in",
                     s.needs_sign_in, "sign_in", text(s.sign_in), "name", text(s.name), "transport",
                     text(s.transport), "revision", text(s.version), "problem", text(s.problem),
                     "restarts", number(s.restarts), "running", number(s.running), "queued",
                     number(s.queued), "frozen_ms", number(s.frozen_ms), "last_loss",
                     describe_incident(s.last_loss));
}

static json_t *describe_unknown(const struct unknown_calls *unknown)
{
    json_t *latest = json_array();
    for (size_t i = 0; i < COUNT(unknown->latest) && unknown->latest[i].at_ms != 0; i++)
        json_array_append_new(latest, describe_incident(&unknown->latest[i]));
    return json_pack("{so so}", "count", number(unknown->count), "latest", latest);
}

static json_t *describe_cache(struct store_usage u, bool off)
{
    return json_pack("{sb sb so so so so so}", "usable", u.usable, "off", off, "entries",
                     number(u.entries), "bytes", number(u.bytes), "max_size", number(u.max_size),
                     "evictions", number(u.evictions), "failed_writes", number(u.failed_writes));
}

static json_t *describe_watches(const struct core *core)
{
    json_t *rows = json_array();
    const struct watch_status *w;
    for (size_t i = 0; (w = core_watch(core, i)) != NULL; i++)
        json_array_append_new(
            rows, json_pack("{so so sb sb sb so so so so}", "name", text(w->config->name),
                            "endpoint", text(w->config->endpoint), "health", w->config->health,
                            "failing", w->is_failing, "has_worked", w->has_worked, "error",
                            text(w->error), "polled_at_ms", number(w->polled_at_ms),
                            "changed_at_ms", number(w->changed_at_ms), "polling_ms",
                            number(w->is_polling ? loop_now_ms() - w->started_ms : 0)));
    return rows;
}

static json_t *describe_clients(const struct clients *clients)
{
    json_t *rows = json_array();
    const struct client *client;
    STAILQ_FOREACH(client, &clients->all, link)
    {
        json_t *calls = json_object();
        for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            json_object_set_new(calls, outcome_name(outcome), number(client->calls[outcome]));
        json_array_append_new(rows,
                              json_pack("{so sb so so so so so}", "name", text(client->name),
                                        "revoked", client->config == NULL, "calls", calls,
                                        "failures", number(client->failures), "tokens",
                                        number(client->tokens), "limited", number(client->limited),
                                        "stale_if_error", number(client->stale_if_error)));
    }
    return rows;
}

static json_t *describe_fleet(const struct fleet *fleet)
{
    const struct fleet_counts *c = &fleet->counts;
    return json_pack("{sb sb so so so so so so so so so so so so so}", "joined",
                     fleet->state == FLEET_JOINED, "full", fleet->is_full, "address",
                     text(fleet->url.shown), "problem", text(fleet->problem), "members",
                     number(fleet->members), "unpublished", number(fleet->outbox_count), "hits",
                     number(c->hits), "misses", number(c->misses), "waits", number(c->waits),
                     "refused_frames", number(c->refused_frames), "writes", number(c->writes),
                     "failed_writes", number(c->failed_writes), "outages", number(c->outages),
                     "resets", number(c->resets), "unconfirmed", number(c->unconfirmed));
}

/* The settings that a reload has read and could not apply. */
static json_t *describe_restart_keys(const struct core *core)
{
    struct buf names = {0};
    config_restart_keys(core->launched->config, core->settings->config, &names);
    json_t *value = text(buf_string(&names));
    buf_free(&names);
    return value;
}

static int append(const char *bytes, size_t n, void *out)
{
    buf_add_bytes(out, bytes, n);
    return 0;
}

/* Takes over the value. */
static void dump(struct buf *out, json_t *value)
{
    json_dump_callback(value, append, out, JSON_COMPACT);
    json_decref(value);
}

void snapshot_describe(struct snapshot *snapshot, struct ops ops)
{
    struct core *core = ops.core;
    json_t *head = json_pack(
        "{ss so so so so so so so}", "version", PROJECT_VERSION, "uptime_ms",
        number(loop_now_ms() - core->started_ms), "connections", number(ops.connections),
        "sessions", number(ops.sessions), "upstream",
        describe_upstream(upstream_status(core->upstream)), "cache",
        describe_cache(store_usage(core->cache.store), core->settings->config->cache.off), "pid",
        number((uint64_t)getpid()), "unlisted", describe_stats(&snapshot->unlisted));
    json_object_set_new(head, "config_file", text(core->settings->config->file));
    json_object_set_new(head, "needs_restart", describe_restart_keys(core));
    json_object_set_new(head, "clients", describe_clients(&core->clients));
    json_object_set_new(head, "now_ms", number(moment_now().wall_ms));
    json_object_set_new(head, "refused_reload", describe_incident(&core->refused_reload));
    json_object_set_new(head, "unknown", describe_unknown(&core->registry.unknown));
    json_object_set_new(head, "watches", describe_watches(core));
    json_object_set_new(json_object_get(head, "upstream"), "healthy",
                        json_boolean(!core->pipeline.is_unhealthy));
    if (core_fleet(core) != NULL)
        json_object_set_new(head, "fleet", describe_fleet(core_fleet(core)));
    dump(&snapshot->head, head);
}

void snapshot_write_json(void *context, struct buf *out)
{
    const struct snapshot *snapshot = context;
    buf_add_char(out, '{');
    js_add_members(out, buf_span(&snapshot->head), (const char *[]){NULL});
    js_add_member(out, "endpoints", SPAN("["));
    for (size_t i = 0; i < snapshot->count; i++) {
        js_comma(out);
        dump(out, describe_tool(&snapshot->rows[i]));
    }
    buf_add_string(out, "]}");
}
