#include "proxy/upstream/upstream_session.h"

#include "proxy/upstream/capabilities.h"
#include "proxy/upstream/copy.h"
#include "proxy/upstream/dispatch.h"
#include "proxy/upstream/server_request.h"
#include "proxy/upstream/state.h"

#define ROOTS_CHANGED "notifications/roots/list_changed"

static void on_change(struct subscriber *subscriber, struct span method, struct span params)
{
    struct upstream_session *session =
        CONTAINER_OF(subscriber, struct upstream_session, subscriber);
    tell_change(session->listener, session->context, method, params, false);
}

struct upstream_session *upstream_session_new(struct upstream *upstream,
                                              const struct caller *caller, struct span version,
                                              const struct upstream_listener *listener,
                                              void *context)
{
    struct upstream_session *session = xmalloc(sizeof *session);
    *session = (struct upstream_session){
        .upstream = upstream,
        .listener = listener,
        .context = context,
        .client = ++upstream->last_client,
        .caller = *caller,
        .version = version,
        .severity = SEVERITY_NONE,
        .subscriber = {on_change, CHANGE_ALL_LISTS, .is_session = true},
        .references = 1,
    };
    copy_spans(&session->bytes, &session->caller, (struct span *[]){&session->version}, 1);
    return session;
}

struct route *session_route(struct upstream_session *session)
{
    if (session->route == NULL) {
        session->route = route_for_session(session->upstream, &session->caller, session->version);
        if (session->route->is_private)
            session->route->owner = session;
        subscriber_join(&session->subscriber, &session->route->feed);
    }
    return session->route;
}

void upstream_session_listen(struct upstream_session *session, bool listening)
{
    if (listening || session->route != NULL) {
        route_note_client(session_route(session), session->client);
        subscriber_listen(&session->subscriber, listening);
    }
    /* Servers ask for roots at once, before a client can be reached. This has them ask again. */
    if (listening && session->route->lacks_roots &&
        js_get(session->caller.capabilities, "roots").n > 0) {
        struct caller caller = {.session = session};
        upstream_notify(session->upstream, &caller, SPAN(ROOTS_CHANGED), SPAN_NONE);
    }
}

struct upstream_session *upstream_session_ref(struct upstream_session *session)
{
    if (session != NULL)
        session->references++;
    return session;
}

void upstream_session_unref(struct upstream_session *session)
{
    if (session == NULL || --session->references > 0)
        return;
    if (session->route != NULL)
        route_unref(session->route);
    buf_free(&session->bytes);
    free(session);
}

void upstream_session_free(struct upstream_session *session)
{
    session->listener = NULL;
    subscriber_leave(&session->subscriber);
    if (session->route != NULL) {
        session->route->owner = NULL;
        asks_refuse_session(session);
    }
    upstream_session_unref(session);
}

/* What a shared link was told of the client is not this client's, so its roots are no news there.
 */
static bool is_worth_passing(const struct route *route, struct span method)
{
    const struct site *site = &route->upstream->site;
    bool is_its_own = route->is_private || (site_is_child(site) && site->config.has_one_client);
    return route->link.state == LINK_OPEN && (!span_is(method, ROOTS_CHANGED) ||
                                              (is_its_own && link_era(&route->link) == ERA_LEGACY));
}

void upstream_notify(struct upstream *upstream, const struct caller *caller, struct span method,
                     struct span params)
{
    struct caller own = *caller;
    struct buf bytes = {0};
    copy_spans(&bytes, &own, (struct span *[]){&method, &params}, 2);
    struct route *route =
        own.session != NULL ? route_ref(session_route(own.session)) : route_shared(upstream, &own);
    if (is_worth_passing(route, method))
        link_notify(&route->link, &(struct link_request){method, params,
                                                         .speaker = {own.capabilities, own.info}});
    route_unref(route);
    buf_free(&bytes);
}
