#include "proxy/upstream/health.h"

#include "proxy/upstream/binding.h"
#include "proxy/upstream/state.h"

enum { HEARTBEAT_MS = 3000, HEARTBEAT_WHILE_DOWN_MS = 1000 };

static void set_text(struct buf *out, struct span text)
{
    out->n = 0;
    buf_add(out, text);
    buf_string(out);
}

static void become_usable(struct upstream *upstream)
{
    upstream->health.usable = true;
    set_text(&upstream->health.problem, SPAN_NONE);
    upstream->hooks.on_health(upstream->hooks.context, true);
}

/* The hook also runs if it has never been usable, since there is now a reason to show. */
static void become_unusable(struct upstream *upstream, const struct fault *fault)
{
    struct health *health = &upstream->health;
    bool is_news = health->usable || health->problem.n == 0;
    log_at(is_news ? LEVEL_WARNING : LEVEL_DEBUG, "%s; trying again", fault->text);
    health->usable = false;
    set_text(&health->problem, span_of(fault->text));
    if (!is_news)
        return;
    if (health->heartbeat.id == 0)
        timer_start(health->timer, HEARTBEAT_WHILE_DOWN_MS);
    upstream->hooks.on_health(upstream->hooks.context, false);
}

static void describe(struct health *health, const struct link *link)
{
    struct span greeting = link->greeting->bytes, info = js_get(greeting, "serverInfo");
    if (info.n == 0)
        info = js_get(js_get(greeting, "_meta"), META_SERVER_INFO);
    struct buf scratch = {0};
    set_text(&health->name, js_text(js_get(info, "name"), &scratch));
    set_text(&health->version,
             link->dialect != DIALECT_REST ? span_of(link->transport->version) : SPAN_NONE);
    health->dialect = link->dialect;
    buf_free(&scratch);
}

void health_home_opened(struct upstream *upstream)
{
    struct health *health = &upstream->health;
    const struct link *link = &upstream->home->link;
    bool is_another = link->openings > 1 && health->dialect != link->dialect;
    describe(health, link);
    if (is_another) {
        struct fault fault = fault_of(FAULT_UNAVAILABLE, "the upstream has been replaced");
        routes_reset_others(upstream, &fault);
    }
    become_usable(upstream);
}

/* The proxy has no forwarded headers of its own to show. */
static bool wants_identity(const struct upstream *upstream, const struct fault *fault)
{
    return upstream->site.config.forward_header.count > 0 &&
           (fault->kind == FAULT_DENIED || fault->http_status == 400);
}

void health_home_down(struct upstream *upstream, const struct fault *fault)
{
    if (!wants_identity(upstream, fault)) {
        become_unusable(upstream, fault);
    } else if (!upstream->health.usable) {
        log_info("the upstream answers HTTP status %d without a client's forwarded headers",
                 fault->http_status);
        become_usable(upstream);
    }
}

void health_contact(struct upstream *upstream, const struct link *link, const struct fault *fault)
{
    if (fault != NULL) {
        become_unusable(upstream, fault);
        return;
    }
    if (upstream->health.dialect == DIALECT_UNKNOWN)
        describe(&upstream->health, link);
    if (!upstream->health.usable) {
        link_open(&upstream->home->link);
        become_usable(upstream);
    }
}

static bool shows_an_outage(const struct fault *fault)
{
    return fault->kind == FAULT_DENIED || fault->kind == FAULT_UNAVAILABLE ||
           fault->http_status >= 500;
}

/* Another server at the same address refuses what the last one accepted. */
static bool shows_a_stranger(const struct link *link, const struct ending *ending)
{
    if (ending->fault != NULL)
        return ending->fault->http_status >= 400 && ending->fault->http_status <= 406;
    return ending->reply.kind == REPLY_ERROR && ending->reply.status < 429 &&
           (link_era(link) == ERA_MODERN || ending->reply.status == 400);
}

static void on_heartbeat(struct errand *errand, const struct ending *ending)
{
    struct upstream *upstream = CONTAINER_OF(errand, struct upstream, health.heartbeat);
    struct link *link = &upstream->home->link;
    if (link->state != LINK_OPEN)
        return;
    struct fault fault =
        ending->fault != NULL
            ? *ending->fault
            : fault_of(FAULT_UNAVAILABLE, "the upstream no longer speaks the protocol that it did");
    if (shows_a_stranger(link, ending))
        link_reset(link, &fault);
    else if (ending->fault != NULL && shows_an_outage(&fault))
        become_unusable(upstream, &fault);
}

/* An open stream shows an outage by breaking. A late answer shows nothing: servers block. */
static void on_tick(void *context)
{
    struct upstream *upstream = context;
    struct health *health = &upstream->health;
    struct route *home = upstream->home;
    timer_start(health->timer, health->usable ? HEARTBEAT_MS : HEARTBEAT_WHILE_DOWN_MS);
    if (home->link.state != LINK_OPEN || health->heartbeat.id != 0 ||
        (health->usable && feed_is_live(&home->feed)) || site_is_child(&upstream->site))
        return;
    struct span method =
        link_era(&home->link) == ERA_MODERN ? SPAN("server/discover") : SPAN("ping");
    link_send(&home->link, &health->heartbeat, &(struct link_request){method, .repeatable = true});
}

void health_init(struct upstream *upstream)
{
    struct health *health = &upstream->health;
    *health = (struct health){.heartbeat.on_end = on_heartbeat};
    health->timer = timer_new(on_tick, upstream);
    timer_start(health->timer, HEARTBEAT_MS);
    buf_string(&health->name);
    buf_string(&health->version);
    buf_string(&health->problem);
}

void health_free(struct health *health)
{
    timer_free(health->timer);
    buf_free(&health->name);
    buf_free(&health->version);
    buf_free(&health->problem);
}
