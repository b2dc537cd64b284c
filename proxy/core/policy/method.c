#include "proxy/core/policy/method.h"

const struct method methods[METHOD_COUNT] = {
    {"server/discover", "", .has_fallback = true},
    {"tools/list", "notifications/tools/list_changed", .has_fallback = true},
    {"prompts/list", "notifications/prompts/list_changed"},
    {"resources/list", "notifications/resources/list_changed"},
    {"resources/templates/list", "notifications/resources/list_changed"},
    {"resources/read", "notifications/resources/updated"},
    {"subscriptions/listen", .is_endless = true},
    {"tasks/result", .is_endless = true},
    {""},
};

size_t method_index(struct span name)
{
    size_t i = 0;
    while (i < METHOD_COUNT - 1 && !span_is(name, methods[i].name))
        i++;
    return i;
}

bool method_is_invalidated(const struct method *method, struct span notification)
{
    /* A resource that has left the list can no longer be read either. */
    return js_is(notification, method->invalidated_by) ||
           (js_is(notification, "notifications/resources/list_changed") &&
            strcmp(method->name, "resources/read") == 0);
}

struct key method_key(const struct config *config, const struct caller *caller, struct span name,
                      struct span params, bool is_fallback)
{
    struct buf variant = {0};
    if (!is_fallback) {
        buf_printf(&variant, "%d", (int)caller->era);
        js_parse(caller->capabilities.n > 0 ? caller->capabilities : SPAN("{}"), JS_STRICT,
                 &variant);
    }
    buf_add_char(&variant, '{');
    js_add_members(&variant, params, (const char *[]){"_meta", NULL});
    struct key key =
        KEY_OF(SPAN("relay"), config_identity(config), caller->headers, name, buf_span(&variant));
    buf_free(&variant);
    return key;
}

uint64_t method_ttl_ms(struct span result, bool has_identity)
{
    int64_t ttl_ms;
    if (!js_to_int(js_get(result, "ttlMs"), &ttl_ms) || ttl_ms < 0 ||
        !(has_identity || js_is(js_get(result, "cacheScope"), "public")))
        return 0;
    return (uint64_t)ttl_ms < METHOD_TTL_MAX_MS ? (uint64_t)ttl_ms : METHOD_TTL_MAX_MS;
}
