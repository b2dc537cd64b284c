#include "proxy/frontend/common.h"

void frontend_write_identity(struct buf *out, const struct core *core, const struct exchange *x)
{
    const struct strings *names = &core->launched->config->upstream.forward_header;
    const struct http_request *request = &x->request;
    for (size_t i = 0; i < names->count; i++) {
        for (size_t f = 0; f < request->field_count; f++)
            if (span_is_nocase(request->fields[f].name, names->items[i]))
                buf_printf(out, "%s: %.*s\r\n", names->items[i],
                           SPAN_ARG(request->fields[f].value));
    }
}

enum cache_use frontend_cache_use(const struct exchange *x)
{
    if (http_field(&x->request, "Cache-Control").p == NULL)
        return CACHE_NORMAL;
    if (http_field_lists(&x->request, "Cache-Control", "no-store"))
        return CACHE_NO_STORE;
    return http_field_lists(&x->request, "Cache-Control", "no-cache") ? CACHE_REFRESH
                                                                      : CACHE_NORMAL;
}

/* RFC 9211 */
static const char *cache_status_of(const struct served *served)
{
    switch (served->outcome) {
    case OUTCOME_HIT:
        return served->is_shared ? "hit; detail=shared" : "hit";
    case OUTCOME_STALE:
        return served->notes.stale ? "fwd=stale; detail=stale-if-error"
                                   : "hit; detail=stale-while-revalidate";
    case OUTCOME_MISS:
        return "fwd=miss";
    case OUTCOME_JOINED:
        return "fwd=miss; collapsed";
    case OUTCOME_BYPASS:
        break;
    }
    return "fwd=bypass";
}

void frontend_add_headers(struct exchange *x, const struct served *served)
{
    struct buf *out = &x->headers;
    buf_add(out, SPAN("Cache-Status: ergo-mcp-proxy; "));
    buf_add_string(out, cache_status_of(served));
    if (outcome_is_from_cache(served->outcome)) {
        int64_t ttl_ms = served->ttl_ms;
        buf_add(out, ttl_ms < 0 ? SPAN("; ttl=-") : SPAN("; ttl="));
        buf_add_uint(out, (uint64_t)(ttl_ms < 0 ? 999 - ttl_ms : ttl_ms) / 1000);
    } else if (served->detail != NULL) {
        buf_add(out, SPAN("; detail="));
        buf_add_string(out, served->detail);
    }
    if (served->key[0] != '\0') {
        buf_add(out, SPAN("; key=\""));
        buf_add_bytes(out, served->key, KEY_SHORT_DIGITS);
        buf_add_char(out, '"');
    }
    if (outcome_is_from_cache(served->outcome)) {
        buf_add(out, SPAN("\r\nAge: "));
        buf_add_uint(out, served->age_ms / 1000);
    }
    buf_add(out, SPAN("\r\n"));
    if (served->retry_after_s > 0 && !outcome_is_from_cache(served->outcome))
        buf_printf(out, "Retry-After: %u\r\n", served->retry_after_s);
    if (served->challenge.n > 0)
        http_add_header(x, "WWW-Authenticate", served->challenge);
}

/* Outside a string, JSON has none of these characters. Without them, it can end no element, open no
 * comment and start no entity. */
void frontend_add_inert_json(struct buf *out, struct span json)
{
    const char *plain = json.p, *end = json.p + json.n;
    for (const char *c = plain; c < end; c++) {
        if (*c == '<' || *c == '>' || *c == '&' || *c == '\'') {
            buf_add(out, span_between(plain, c));
            buf_printf(out, "\\u%04x", (unsigned)*c);
            plain = c + 1;
        }
    }
    buf_add(out, span_between(plain, end));
}
