#include "proxy/core/key_context.h"

/* FastMCP carries the version of a tool there. */
#define DEFAULT_KEY_META "fastmcp"

static void add_meta(struct call *call, const char *name)
{
    struct span value = js_get(call->meta, name);
    if (value.n == 0)
        return;
    struct buf canonical = {0}, duplicate = {0};
    bool is_canonical = js_canonical(&canonical, value, NULL, 0, &duplicate);
    call->key = KEY_OF(SPAN("meta"), key_span(&call->key), span_of(name),
                       is_canonical ? buf_span(&canonical) : value);
    buf_free(&canonical);
    buf_free(&duplicate);
}

/* Each of these changes the key only where it applies, so that other keys are still those of the
 * entries that earlier versions stored. */
bool key_context_add(struct call *call, struct upstream *upstream)
{
    const struct key plain = call->key;
    const struct rule *rule = &call->policy->rule;
    if (rule->key_meta.count == 0 && !call->has_plain_meta)
        add_meta(call, DEFAULT_KEY_META);
    for (size_t i = 0; i < rule->key_meta.count; i++)
        add_meta(call, rule->key_meta.items[i]);

    struct caller_state state = upstream_caller_state(upstream, &call->caller);
    if (state.has_roots)
        call->key = KEY_OF(SPAN("roots"), key_span(&call->key), key_span(&state.roots));
    if (rule->scope == SCOPE_SESSION && call->caller.session != NULL) {
        call->key = KEY_OF(SPAN("session"), key_span(&call->key),
                           (struct span){(const char *)state.session, sizeof state.session});
    } else if (rule->scope == SCOPE_SESSION && call_is_tool(call) &&
               call->cache_use < CACHE_BYPASS) {
        call->cache_use = CACHE_BYPASS;
        call->served.detail = "no-session";
    }
    return memcmp(&plain, &call->key, sizeof plain) != 0;
}
