#include "proxy/upstream/events/sole_client.h"

#include "proxy/upstream/session/capabilities.h"

/* Whether `whole` has all that `part` has. */
static bool includes(struct span whole, struct span part)
{
    if (js_type(part) != JS_OBJECT || js_type(whole) != JS_OBJECT)
        return span_equal(whole, part);
    struct buf name = {0};
    bool does = true;
    for (struct js_walk w = js_members(part); does && js_next(&w);) {
        name.n = 0;
        js_unquote(&name, w.name);
        does = includes(js_get(whole, buf_string(&name)), w.value);
    }
    buf_free(&name);
    return does;
}

/* Whether a restart would lose something of the client's. The urgent calls are lists and polls. */
static bool is_at_work(const struct upstream_calls *calls)
{
    const struct upstream_call *call;
    LIST_FOREACH (call, &calls->all, entry)
        if (call_may_run(call) && !call->urgent)
            return true;
    return false;
}

/* A stateless client may declare less in one request than in the next, so later ones may add. */
static bool is_update(struct span declared, struct span capabilities)
{
    return declared.n == 0 ||
           (includes(capabilities, declared) && !includes(declared, capabilities));
}

static void declare(struct backends *set, struct span capabilities)
{
    for (size_t i = 0; i < set->pool_size; i++) {
        struct connection *conn = &set->pool[i]->conn;
        bool is_news = !includes(conn->params.client.capabilities, capabilities);
        if (connection_declare(conn, capabilities, is_news))
            server_requests_forget(set->pool[i]);
    }
}

void sole_client_declare(struct upstream_calls *calls, const struct caller *caller)
{
    struct backends *set = calls->backends;
    const struct upstream_config *config = &set->upstream->config;
    if (!config->has_one_client || !upstream_is_child(set->upstream) ||
        (caller->era == ERA_LEGACY && config->processes == PROCESSES_PER_SESSION))
        return;
    struct buf carried = {0}, compact = {0};
    capabilities_carry(&carried, caller->capabilities, caller->era, ERA_LEGACY);
    if (js_parse(buf_span(&carried), JS_LENIENT, &compact).error == JS_OK &&
        is_update(buf_span(&set->declared), buf_span(&compact)) && !is_at_work(calls)) {
        struct buf earlier = set->declared;
        set->declared = compact;
        compact = earlier;
        declare(set, buf_span(&set->declared));
    }
    buf_free(&carried);
    buf_free(&compact);
}
