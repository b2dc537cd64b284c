#include "proxy/upstream/upstream.h"

#include <sodium.h>
#include <sys/param.h>

#include "proxy/upstream/call/features.h"
#include "proxy/upstream/connection/dialect.h"
#include "proxy/upstream/events/upstream_events.h"
#include "proxy/upstream/oauth/oauth.h"
#include "proxy/upstream/session/capabilities.h"

#define ROOTS_CHANGED "notifications/roots/list_changed"

struct upstream {
    struct upstream_context context;
    struct backends backends;
    struct availability availability;
    struct upstream_calls calls;
    struct timer *stop_timer;
    void (*stopped)(void *context);
    void *stopped_context;
};

static struct availability *availability_of(const struct backend *backend)
{
    return &CONTAINER_OF(backend->set, struct upstream, backends)->availability;
}

static void on_open(void *context)
{
    struct backend *backend = context;
    const struct upstream_hooks *hooks = &backend->set->upstream->hooks;
    bool takes_over = backend->spare_of != NULL && backend->spare_of->successor == backend;
    server_requests_forget(backend);
    if (takes_over)
        backend = restart_take_over(backend);
    backend_renew(backend);
    upstream_calls_continue(backend, NULL);
    restart_if_outdated(backend);
    availability_opened(availability_of(backend), backend);
    if (takes_over && hooks->on_restarted != NULL && !restart_is_under_way(backend->set))
        hooks->on_restarted(hooks->context);
}

static void on_down(void *context, const struct failure *failure)
{
    struct backend *backend = context;
    server_requests_forget(backend);
    upstream_calls_continue(backend, failure);
    availability_down(availability_of(backend), backend, failure);
}

static void on_contact(void *context, const struct failure *failure)
{
    availability_contact(availability_of(context), context, failure);
}

/* The upstream's sessions belong to whoever opened them, so another account starts new ones. */
static void on_login(void *context, bool is_another_account)
{
    struct upstream *upstream = context;
    const struct upstream_hooks *hooks = &upstream->context.hooks;
    if (upstream->context.stopping)
        return;
    if (is_another_account) {
        if (hooks->on_account != NULL)
            hooks->on_account(hooks->context);
        struct failure failure =
            failure_of(FAILURE_UNAVAILABLE, "the sign-in to the upstream has changed");
        struct backend *backend;
        LIST_FOREACH (backend, &upstream->backends.all, entry)
            connection_reset(backend->conn, &failure);
    }
    connection_open(upstream->backends.primary->conn);
}

static void on_completion(struct upstream_call *call, const struct completion *completion)
{
    availability_call_ended(availability_of(call->backend), call, completion);
    if (completion->needs_input)
        call->set->backends->uses_roots |= span_contains(completion->reply.text, "\"roots/list\"");
}

/* The last two may end a completion's round of the hooks. */
static const struct call_feature *const features[] = {
    &(const struct call_feature){.on_completion = on_completion},
    &pool_feature,
    &server_log_feature,
    &result_filter_feature,
    &tasks_feature,
    &local_feature,
    &input_bridge_feature,
    &lost_session_feature,
    NULL,
};

static void on_idle(void *context)
{
    struct upstream *upstream = context;
    if (upstream->context.busy > 0)
        return;
    upstream->context.on_idle = NULL;
    upstream->stopped(upstream->stopped_context);
}

struct upstream *upstream_new(const struct upstream_config *config,
                              const struct upstream_hooks *hooks, struct buf *why)
{
    static const struct connection_hooks events = {on_open, on_down, on_contact, dispatch};
    struct upstream *upstream = xcalloc(1, sizeof *upstream);
    upstream->stop_timer = timer_new(on_idle, upstream);
    upstream->backends = (struct backends){&upstream->context, &events, local_on_subscriptions,
                                           server_requests_forget};
    TAILQ_INIT(&upstream->backends.unused);
    TAILQ_INIT(&upstream->backends.requests);
    availability_init(&upstream->availability, &upstream->backends);
    bool is_valid = upstream_context_init(&upstream->context, config, why);
    upstream_calls_init(&upstream->calls, &upstream->backends, features);
    if (is_valid) {
        upstream->context.hooks = *hooks;
        upstream->context.oauth = oauth_new(&upstream->context, on_login, upstream);
        upstream_configure(upstream, config);
        backends_open(&upstream->backends);
        const struct connection *conn = upstream->backends.primary->conn;
        if (conn->rpc.transport != NULL)
            return upstream;
        buf_add_string(why, conn->failure->text);
    }
    upstream_free(upstream);
    return NULL;
}

void upstream_configure(struct upstream *upstream, const struct upstream_config *config)
{
    upstream_context_configure(&upstream->context, config);
    upstream->calls.admission.max_running = upstream->context.stopping ? 0 : config->max_concurrent;
    upstream->calls.admission.max_queued = config->max_queued;
    admission_review(&upstream->calls.admission, loop_now_ms());
}

void upstream_stop(struct upstream *upstream, void (*stopped)(void *context), void *context)
{
    upstream->stopped = stopped;
    upstream->stopped_context = context;
    upstream->context.stopping = true;
    upstream->context.on_idle = upstream->stop_timer;
    upstream->availability.usable = false;
    timer_stop(upstream->availability.timer);
    struct backend *backend;
    LIST_FOREACH (backend, &upstream->backends.all, entry)
        connection_close(backend->conn);
    upstream_calls_stop(&upstream->calls);
    timer_start(upstream->stop_timer, 0);
}

void upstream_free(struct upstream *upstream)
{
    upstream_calls_free(&upstream->calls);
    paging_free(upstream->calls.paging);
    backends_free(&upstream->backends);
    availability_free(&upstream->availability);
    timer_free(upstream->stop_timer);
    oauth_free(upstream->context.oauth);
    upstream_context_free(&upstream->context);
    free(upstream);
}

void upstream_restart(struct upstream *upstream)
{
    if (!upstream_is_child(&upstream->context))
        return;
    upstream->context.restarts_asked++;
    struct backend *backend;
    LIST_FOREACH (backend, &upstream->backends.all, entry)
        restart_if_outdated(backend);
}

struct upstream_status upstream_status(const struct upstream *upstream)
{
    const struct availability *availability = &upstream->availability;
    enum dialect dialect =
        upstream_is_child(&upstream->context) ? DIALECT_CHILD : availability->dialect;
    const char *problem = availability->usable || availability->problem[0] != '\0'
                              ? availability->problem
                              : "the upstream has not answered yet";
    bool is_frozen = availability->usable && availability_is_frozen(availability);
    if (is_frozen)
        problem = "the child answers neither calls nor a ping";
    uint64_t restarts = 0;
    for (size_t i = 0; i < upstream->backends.pool_size; i++)
        restarts += MAX(upstream->backends.pool[i]->conn->openings, 1) - 1;
    const struct oauth *oauth = upstream->context.oauth;
    return (struct upstream_status){
        .usable = availability->usable && !is_frozen,
        .is_restarting =
            upstream->context.restarts_asked > 0 && restart_is_under_way(&upstream->backends),
        .transport = dialect != DIALECT_UNKNOWN ? dialects[dialect].transport->name : "",
        .version = availability->version,
        .name = availability->name.p,
        .problem = upstream->context.stopping ? "the proxy is shutting down" : problem,
        .last_output = buf_span(&upstream->context.last_output),
        .sign_in = oauth != NULL ? oauth_problem(oauth) : "",
        .needs_sign_in = oauth != NULL && oauth_needs_login(oauth),
        .restarts = restarts,
        .frozen_ms = availability_frozen_ms(availability),
        .last_loss = &availability->last_loss,
        .running = upstream->calls.admission.running,
        .queued = upstream->calls.admission.queued,
    };
}

struct span upstream_account(const struct upstream *upstream)
{
    return upstream->context.oauth != NULL ? oauth_account(upstream->context.oauth) : SPAN_NONE;
}

void upstream_announce_tools(struct upstream *upstream)
{
    struct backend *backend;
    LIST_FOREACH (backend, &upstream->backends.all, entry)
        subscriptions_broadcast(&backend->subs, SPAN("\"notifications/tools/list_changed\""),
                                SPAN_NONE);
}

/* Any child of a pool may get the call. While they differ in their roots, the key is a mixture. */
static void add_roots(struct caller_state *state, const struct roots *roots, size_t child)
{
    struct key key = roots->is_in_key ? roots->key : (struct key){0};
    if (child > 0 && memcmp(&key, &state->roots, sizeof key) != 0)
        key = KEY_OF(key_span(&state->roots), key_span(&key));
    state->roots = key;
    state->has_roots |= roots->is_in_key;
    state->roots_apply_ms = MAX(state->roots_apply_ms, roots->apply_ms);
}

struct caller_state upstream_caller_state(struct upstream *upstream, const struct caller *caller)
{
    struct caller_state state = {0};
    bool uses_roots = upstream->backends.uses_roots;
    if (caller->session == NULL && !uses_roots &&
        dialect_is_stateless(&upstream->context, ERA_MODERN))
        return state;
    struct backend *backend = caller_backend(&upstream->backends, caller);
    state.upstream = backend_state(backend);
    if (caller->session != NULL) {
        state.session[0] = caller->session->nonce;
        memcpy(&state.session[1], &state.upstream.id, sizeof state.session[1]);
    }
    /* Even before it is asked itself, a caller with roots is kept apart from those without. */
    state.has_roots = uses_roots && js_get(caller->capabilities, "roots").n > 0;
    const struct backend *member;
    for (size_t i = 0; uses_roots && (member = backend_member(backend, i)) != NULL; i++)
        add_roots(&state, &member->roots, i);
    backend_unref(backend);
    return state;
}

void upstream_forget_client(struct upstream *upstream, uint64_t client_id)
{
    struct backend *backend;
    LIST_FOREACH (backend, &upstream->backends.all, entry)
        if (backend->client_id == client_id)
            backend_retire(backend);
}

const struct upstream_task *upstream_find_task(struct upstream *upstream,
                                               const struct caller *caller, struct span id)
{
    struct backend *backend = caller_backend(&upstream->backends, caller);
    const struct task_record *record = task_by_id(&upstream->backends.tasks, backend->number, id);
    if (record == NULL)
        record = task_by_id(&upstream->backends.tasks, 0, id);
    backend_unref(backend);
    return record != NULL ? &record->task : NULL;
}

uint64_t upstream_roots_changes(const struct upstream *upstream)
{
    return upstream->backends.roots_changes;
}

void upstream_watch_resource(struct upstream *upstream, const struct caller *caller,
                             struct span uri)
{
    enum { WATCHED_MAX = 256 };
    struct backend *backend = caller_backend(&upstream->backends, caller);
    struct backend *primary = backend_primary(backend);
    struct subscriber *cache = &primary->for_cache;
    struct span offered = js_get(blob_span(primary->conn->description), "capabilities");
    if (js_type(js_get(js_get(offered, "resources"), "subscribe")) == JS_TRUE &&
        js_type(uri) == JS_STRING) {
        if (cache->subs == NULL)
            subscriber_join(cache, &primary->subs);
        if (subscriber_topic(cache, uri) == NULL) {
            if (cache->topic_count == WATCHED_MAX)
                subscriber_remove(cache, cache->topics[0]->uri->bytes);
            subscriber_add(cache, uri);
        }
    }
    backend_unref(backend);
}

static void on_change(struct subscriber *subscriber, struct span method, struct span params)
{
    struct upstream_session *session =
        CONTAINER_OF(subscriber, struct upstream_session, subscriber);
    recipient_notify_change(&session->recipient, method, params);
}

struct upstream_session *upstream_session_new(struct upstream *upstream,
                                              const struct caller *caller, struct span version,
                                              const struct upstream_listener *listener,
                                              void *context)
{
    uint64_t nonce;
    randombytes_buf(&nonce, sizeof nonce);
    struct upstream_session *session = xmalloc(sizeof *session);
    *session = (struct upstream_session){
        .backends = &upstream->backends,
        .recipient = {listener, context},
        .client = ++upstream->backends.last_client,
        .nonce = nonce,
        .caller = *caller,
        .version = version,
        .severity = SEVERITY_NONE,
        .subscriber = {on_change, CHANGE_ALL_LISTS, .is_session = true},
        .references = 1,
    };
    caller_copy(&session->bytes, &session->caller, (struct span *[]){&session->version}, 1);
    restart_for_client(&upstream->calls, &session->caller);
    return session;
}

void upstream_session_listen(struct upstream_session *session, bool listening)
{
    if (listening || session->backend != NULL) {
        backend_note_client(session_backend(session), session->client);
        subscriber_listen(&session->subscriber, listening);
    }
    /* Servers ask for roots at once, before a client can be reached. This has them ask again. */
    if (listening && session->backend->lacks_roots &&
        js_get(session->caller.capabilities, "roots").n > 0) {
        struct caller caller = {.session = session};
        upstream_notify(CONTAINER_OF(session->backends, struct upstream, backends), &caller,
                        SPAN(ROOTS_CHANGED), SPAN_NONE);
    }
}

void upstream_session_free(struct upstream_session *session)
{
    session->recipient.listener = NULL;
    subscriber_leave(&session->subscriber);
    if (session->backend != NULL) {
        session->backend->owner = NULL;
        server_requests_refuse_session(session);
        if (session->backend->kind == BACKEND_SESSION && session->backend->idle != NULL)
            timer_start(session->backend->idle, 0);
    }
    upstream_session_unref(session);
}

void upstream_answer(struct upstream_session *session, uint64_t number,
                     const struct rpc_message *response)
{
    struct server_request *request = server_request_find(session->backends, number);
    if (request == NULL || request->session != session)
        return;
    bool is_error = response->error.n > 0;
    struct buf json = {0};
    js_parse(is_error ? response->error : response->result, JS_LENIENT | JS_ANY_DEPTH, &json);
    server_request_settle(request, is_error ? SPAN_NONE : buf_span(&json),
                          is_error ? buf_span(&json) : SPAN_NONE);
    buf_free(&json);
}

/* A shared connection did not declare this client's roots, so a change of them is not passed. */
static bool is_worth_passing(const struct backend *backend, struct span method)
{
    const struct upstream_context *upstream = backend->set->upstream;
    bool is_its_own = backend->kind == BACKEND_SESSION ||
                      (upstream_is_child(upstream) && upstream->config.has_one_client);
    if (span_is(method, ROOTS_CHANGED))
        return is_its_own && connection_speaks(backend->conn, ERA_LEGACY);
    return backend->conn->state == CONNECTION_OPEN;
}

void upstream_notify(struct upstream *upstream, const struct caller *caller, struct span method,
                     struct span params)
{
    struct caller own = *caller;
    struct buf bytes = {0};
    caller_copy(&bytes, &own, (struct span *[]){&method, &params}, 2);
    struct backend *backend = caller_backend(&upstream->backends, &own);
    struct outgoing notification = {method, params, .client = {own.capabilities, own.info}};
    struct backend *to;
    for (size_t i = 0; (to = backend_member(backend, i)) != NULL; i++) {
        if (!is_worth_passing(to, method))
            continue;
        if (span_is(method, ROOTS_CHANGED)) {
            roots_unsettle(&to->roots, false);
            upstream->backends.roots_changes++;
        }
        rpc_client_notify(&to->conn->rpc, &notification);
    }
    backend_unref(backend);
    buf_free(&bytes);
}

struct upstream_call *
upstream_call(struct upstream *upstream, const struct upstream_request *request,
              const struct upstream_listener *listener,
              void (*on_reply)(void *context, const struct upstream_reply *reply), void *context)
{
    if (request->caller->era == ERA_MODERN)
        restart_for_client(&upstream->calls, request->caller);
    struct upstream_call *call = input_resume(&upstream->calls, request);
    if (call == NULL)
        call = upstream_call_submit(&upstream->calls, request);
    call->recipient = (struct recipient){listener, context};
    call->on_reply = on_reply;
    return call;
}
