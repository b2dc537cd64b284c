/* Anyone may ask these, so they say no more than yes or no. */
#include "proxy/frontend/common.h"
#include "proxy/frontend/ops/ops.h"
#include "proxy/frontend/rest/rest.h"

void ops_serve_health(struct exchange *x)
{
    http_add_header(x, "Cache-Control", SPAN("no-store"));
    http_reply_text(x, 200, TYPE_JSON, SPAN("{\"status\":\"ok\"}"));
}

void ops_serve_readiness(const struct core *core, struct exchange *x)
{
    if (core_is_ready(core))
        ops_serve_health(x);
    else
        rest_refuse(core, x, 503, "The upstream is not usable; /status and the log say why");
}
