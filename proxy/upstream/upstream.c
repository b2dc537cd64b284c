#include "proxy/upstream/upstream.h"

#include "proxy/upstream/connection/dialect.h"
#include "proxy/upstream/state.h"
#include "proxy/upstream/upstream_call.h"

static void on_idle(void *context)
{
    struct upstream *upstream = context;
    if (upstream->site.busy > 0)
        return;
    upstream->site.on_idle = NULL;
    upstream->stopped(upstream->stopped_context);
}

struct upstream *upstream_new(const struct upstream_config *config,
                              const struct upstream_hooks *hooks, struct buf *why)
{
    struct upstream *upstream = xcalloc(1, sizeof *upstream);
    upstream->hooks = *hooks;
    upstream->stop_timer = timer_new(on_idle, upstream);
    TAILQ_INIT(&upstream->unused);
    TAILQ_INIT(&upstream->queue);
    health_init(upstream);
    if (site_init(&upstream->site, config, why)) {
        upstream->home = route_shared(upstream, &(struct caller){0});
        struct link *link = &upstream->home->link;
        link_keep(link, true);
        if (link->transport != NULL)
            return upstream;
        buf_add_string(why, link->fault->text);
    }
    upstream_free(upstream);
    return NULL;
}

void upstream_configure(struct upstream *upstream, const struct upstream_config *config)
{
    upstream->site.config.max_concurrent = config->max_concurrent;
    upstream->site.config.max_queued = config->max_queued;
    upstream->site.config.forward_cancel = config->forward_cancel;
    calls_admit(upstream);
}

void upstream_stop(struct upstream *upstream, void (*stopped)(void *context), void *context)
{
    upstream->stopped = stopped;
    upstream->stopped_context = context;
    upstream->site.stopping = true;
    upstream->site.on_idle = upstream->stop_timer;
    upstream->health.usable = false;
    timer_stop(upstream->health.timer);
    struct route *route;
    LIST_FOREACH (route, &upstream->routes, entry)
        link_close(&route->link);
    calls_stop(upstream);
    timer_start(upstream->stop_timer, 0);
}

void upstream_free(struct upstream *upstream)
{
    calls_free(upstream);
    if (upstream->home != NULL)
        route_unref(upstream->home);
    routes_free(upstream);
    health_free(&upstream->health);
    timer_free(upstream->stop_timer);
    site_free(&upstream->site);
    free(upstream);
}

static const char *problem_of(const struct upstream *upstream)
{
    if (upstream->site.stopping)
        return "the proxy is shutting down";
    if (!upstream->health.usable && upstream->health.problem.n == 0)
        return "the upstream has not answered yet";
    return upstream->health.problem.p;
}

struct upstream_status upstream_status(const struct upstream *upstream)
{
    const struct health *health = &upstream->health;
    enum dialect dialect = site_is_child(&upstream->site) ? DIALECT_CHILD : health->dialect;
    uint64_t openings = upstream->home->link.openings;
    return (struct upstream_status){
        .usable = health->usable,
        .transport = dialect != DIALECT_UNKNOWN ? dialect_traits(dialect)->transport->name : "",
        .version = health->version.p,
        .name = health->name.p,
        .problem = problem_of(upstream),
        .restarts = openings > 0 ? openings - 1 : 0,
        .running = upstream->running,
        .queued = upstream->queued,
    };
}

void upstream_announce_tools(struct upstream *upstream)
{
    struct route *route;
    LIST_FOREACH (route, &upstream->routes, entry)
        feed_broadcast(&route->feed, SPAN("\"notifications/tools/list_changed\""), SPAN_NONE);
}
