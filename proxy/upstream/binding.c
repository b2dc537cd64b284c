#include "proxy/upstream/binding.h"

#include "proxy/upstream/capabilities.h"
#include "proxy/upstream/connection/dialect.h"
#include "proxy/upstream/dispatch.h"
#include "proxy/upstream/local.h"
#include "proxy/upstream/server_request.h"
#include "proxy/upstream/state.h"
#include "proxy/upstream/upstream_call.h"

enum { UNUSED_MAX = 64, UNUSED_MS = 5 * 60 * 1000 };

static void send_severity(struct route *route)
{
    if (route->severity == SEVERITY_NONE || route->link.state != LINK_OPEN ||
        link_era(&route->link) != ERA_LEGACY)
        return;
    struct buf params = {0};
    buf_printf(&params, "{\"level\":%.*s}", SPAN_ARG(severity_name(route->severity)));
    link_send(&route->link, NULL,
              &(struct link_request){SPAN("logging/setLevel"), buf_span(&params), .ordered = true,
                                     .repeatable = true});
    buf_free(&params);
}

/* Where clients share the link, each is filtered for, and none may silence the others. */
void route_want_logs(struct route *route, int severity)
{
    severity = route->is_private ? severity : SEVERITY_ALL;
    if (route->severity != severity) {
        route->severity = severity;
        send_severity(route);
    }
}

static void on_open(void *context)
{
    struct route *route = context;
    asks_forget(route);
    send_severity(route);
    feed_renew(&route->feed);
    calls_on_open(route);
    if (route == route->upstream->home)
        health_home_opened(route->upstream);
    else
        health_contact(route->upstream, &route->link, NULL);
}

static void on_down(void *context, const struct fault *fault)
{
    struct route *route = context;
    asks_forget(route);
    calls_on_down(route, fault);
    if (route == route->upstream->home)
        health_home_down(route->upstream, fault);
    else if (fault->kind == FAULT_UNREACHABLE)
        health_contact(route->upstream, &route->link, fault);
}

static void on_contact(void *context, const struct fault *fault)
{
    struct route *route = context;
    health_contact(route->upstream, &route->link, fault);
}

static void on_message(void *context, struct errand *origin, const struct rpc_message *message)
{
    dispatch(context, origin, message);
}

static void on_feed_progress(struct feed *feed)
{
    calls_on_feed_progress(CONTAINER_OF(feed, struct route, feed));
}

static void leave_unused(struct route *route)
{
    TAILQ_REMOVE(&route->upstream->unused, route, unused_entry);
    route->upstream->unused_count--;
}

static void route_free(void *context)
{
    struct route *route = context;
    if (!route->is_private) {
        table_remove(&route->upstream->shared, &route->node);
        leave_unused(route);
    }
    LIST_REMOVE(route, entry);
    asks_forget(route);
    link_free(&route->link);
    feed_free(&route->feed);
    timer_free(route->expiry);
    buf_free(&route->terms);
    free(route);
}

/* Takes over `bytes`, which `terms` point into. */
static struct route *route_new(struct upstream *upstream, struct buf *bytes,
                               const struct link_terms *terms, bool is_private)
{
    static const struct link_hooks hooks = {on_open, on_down, on_contact, on_message};
    struct route *route = xmalloc(sizeof *route);
    *route = (struct route){.upstream = upstream,
                            .is_private = is_private,
                            .severity = SEVERITY_NONE,
                            .references = 1,
                            .terms = *bytes,
                            .expiry = timer_new(route_free, route)};
    TAILQ_INIT(&route->calls);
    TAILQ_INIT(&route->asks);
    LIST_INSERT_HEAD(&upstream->routes, route, entry);
    link_init(&route->link, &upstream->site, terms, &hooks, route);
    feed_init(&route->feed, &route->link, !is_private, on_feed_progress);
    if (upstream->site.stopping)
        link_close(&route->link);
    return route;
}

/* A stateless upstream learns the capabilities from each request, so they need not divide routes.
 */
static void write_key(struct buf *key, const struct site *site, const struct caller *caller)
{
    buf_add(key, caller->headers);
    if (site_is_child(site))
        buf_add_string(key,
                       site->config.has_one_client ? OWN_CHILD_CAPABILITIES : CHILD_CAPABILITIES);
    else if (caller->era == ERA_MODERN && !dialect_is_stateless(site, ERA_MODERN))
        abilities_carry(key, caller->capabilities, ERA_MODERN, ERA_LEGACY);
    else
        buf_add_string(key, "{}");
}

struct route *route_shared(struct upstream *upstream, const struct caller *caller)
{
    bool is_plain = caller->headers.n == 0 && js_is_empty(caller->capabilities);
    if (upstream->home != NULL && (is_plain || site_is_child(&upstream->site)))
        return route_ref(upstream->home);
    struct buf key = {0};
    write_key(&key, &upstream->site, caller);
    struct table_node *node = table_find(&upstream->shared, buf_span(&key));
    if (node != NULL) {
        buf_free(&key);
        return route_ref(CONTAINER_OF(node, struct route, node));
    }
    struct link_terms terms = {ERA_MODERN,
                               {key.p, caller->headers.n},
                               .speaker.capabilities =
                                   span_after(buf_span(&key), caller->headers.n)};
    struct route *route = route_new(upstream, &key, &terms, false);
    table_add(&upstream->shared, &route->node, buf_span(&key));
    return route;
}

static struct span keep(struct buf *bytes, struct span part)
{
    buf_add(bytes, part);
    return span_after(buf_span(bytes), bytes->n - part.n);
}

struct route *route_for_session(struct upstream *upstream, const struct caller *caller,
                                struct span version)
{
    if (site_is_child(&upstream->site) || dialect_is_stateless(&upstream->site, ERA_LEGACY))
        return route_shared(upstream, caller);
    struct buf bytes = {0};
    buf_room(&bytes, caller->headers.n + caller->capabilities.n + caller->info.n + version.n);
    struct link_terms terms = {.preferred = ERA_LEGACY};
    terms.identity = keep(&bytes, caller->headers);
    terms.speaker.capabilities = keep(&bytes, caller->capabilities);
    terms.speaker.info = keep(&bytes, caller->info);
    terms.version = keep(&bytes, version);
    return route_new(upstream, &bytes, &terms, true);
}

struct route *route_ref(struct route *route)
{
    if (route->references++ == 0) {
        leave_unused(route);
        timer_stop(route->expiry);
    }
    return route;
}

void route_unref(struct route *route)
{
    struct upstream *upstream = route->upstream;
    if (--route->references > 0)
        return;
    timer_start(route->expiry, route->is_private ? 0 : UNUSED_MS);
    if (route->is_private)
        return;
    TAILQ_INSERT_TAIL(&upstream->unused, route, unused_entry);
    struct route *oldest = TAILQ_FIRST(&upstream->unused);
    for (size_t n = ++upstream->unused_count; n > UNUSED_MAX; n--) {
        timer_start(oldest->expiry, 0);
        oldest = TAILQ_NEXT(oldest, unused_entry);
    }
}

void routes_reset_others(struct upstream *upstream, const struct fault *fault)
{
    struct route *route;
    LIST_FOREACH (route, &upstream->routes, entry)
        if (route != upstream->home && route->link.dialect != upstream->home->link.dialect)
            link_reset(&route->link, fault);
}

void routes_free(struct upstream *upstream)
{
    for (struct route *route = LIST_FIRST(&upstream->routes), *next; route != NULL; route = next) {
        next = LIST_NEXT(route, entry);
        route_free(route);
    }
    table_free(&upstream->shared);
}
