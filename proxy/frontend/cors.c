#include "proxy/frontend/cors.h"

void cors_allow(struct exchange *x, struct span origin)
{
    http_add_header(x, "Access-Control-Allow-Origin", origin);
    http_add_header(x, "Access-Control-Expose-Headers",
                    SPAN("Age, Allow, Cache-Status, Content-Disposition, Envelope-Meta, ETag, "
                         "MCP-Protocol-Version, "
                         "Mcp-Session-Id, Retry-After, WWW-Authenticate"));
}

bool cors_is_preflight(const struct exchange *x)
{
    return x->request.method == HTTP_OPTIONS && http_field(&x->request, "Origin").p != NULL &&
           http_field(&x->request, "Access-Control-Request-Method").p != NULL;
}

void cors_answer_preflight(struct exchange *x)
{
    http_add_header(x, "Access-Control-Allow-Methods", SPAN("GET, HEAD, POST, DELETE"));

    /* No fixed list would do: tools name their own Mcp-Param-* headers, and "*" does not cover
     * Authorization. */
    struct span wanted = http_field(&x->request, "Access-Control-Request-Headers");
    if (wanted.n > 0)
        http_add_header(x, "Access-Control-Allow-Headers", wanted);
    if (http_field_lists(&x->request, "Access-Control-Request-Private-Network", "true"))
        http_add_header(x, "Access-Control-Allow-Private-Network", SPAN("true"));
    http_add_header(x, "Access-Control-Max-Age", SPAN("600"));
    http_reply(x, 204, NULL, NULL);
}
