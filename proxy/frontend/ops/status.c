/* How the proxy is doing: /healthz and /readyz for programs, and /status for people. That is one
 * page, which needs nothing from elsewhere and may run nothing but its own code. */
#include <assert.h>
#include <sodium.h>

#include "proxy/frontend/common.h"
#include "proxy/frontend/ops/ops.h"
#include "proxy/frontend/rest/rest.h"

extern const struct span status_html, status_css, status_js, sign_in_html, sign_in_js;

/* Anyone may ask these two, so they say no more than yes or no. */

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

/* The page */

static void add_hash(struct buf *policy, const char *directive, struct span source)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    char text[sodium_base64_ENCODED_LEN(sizeof hash, sodium_base64_VARIANT_ORIGINAL)];
    crypto_hash_sha256(hash, (const unsigned char *)source.p, source.n);
    sodium_bin2base64(text, sizeof text, hash, sizeof hash, sodium_base64_VARIANT_ORIGINAL);
    buf_printf(policy, "; %s 'sha256-%s'", directive, text);
}

static void add_policy(struct exchange *x)
{
    struct buf policy = {0};
    buf_add_string(&policy, "default-src 'none'; connect-src 'self'; img-src data:; "
                            "base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
    add_hash(&policy, "style-src", status_css);
    add_hash(&policy, "script-src", status_js);
    http_add_header(x, "Content-Security-Policy", buf_span(&policy));
    buf_free(&policy);
}

/* Copies the template up to and including a tag that opens an empty element. */
static void copy_through(struct buf *page, struct span *rest, const char *tag)
{
    const char *at = memmem(rest->p, rest->n, tag, strlen(tag));
    assert(at != NULL);
    struct span head = span_between(rest->p, at + strlen(tag));
    buf_add(page, head);
    *rest = span_after(*rest, head.n);
}

/* Without a snapshot, the page asks for the key. */
static void write_page(void *snapshot, struct buf *page)
{
    struct buf figures = {0};
    if (snapshot != NULL)
        snapshot_write_json(snapshot, &figures);
    struct span rest = status_html;
    copy_through(page, &rest, "<style>");
    buf_add(page, status_css);
    copy_through(page, &rest, "<script id=\"snapshot\" type=\"application/json\">");
    frontend_add_inert_json(page, snapshot != NULL ? buf_span(&figures) : SPAN("null"));
    copy_through(page, &rest, "<script type=\"module\">");
    buf_add(page, status_js);
    buf_add(page, rest);
    buf_free(&figures);
}

void ops_serve_status(struct ops ops, struct exchange *x)
{
    struct snapshot *snapshot = snapshot_new(&ops.core->registry);
    snapshot_describe(snapshot, ops);
    bool is_json = span_is(x->request.query, "format=json");
    http_add_header(x, "Cache-Control", SPAN("no-store"));
    if (!is_json)
        add_policy(x);
    http_reply_later(x, is_json ? TYPE_JSON : TYPE_HTML, snapshot_size(snapshot),
                     is_json ? snapshot_write_json : write_page, snapshot_free, snapshot);
}

void ops_serve_status_sign_in(struct exchange *x)
{
    struct buf page = {0};
    write_page(NULL, &page);
    add_policy(x);
    http_reply_text(x, 401, TYPE_HTML, buf_span(&page));
    buf_free(&page);
}

/* The frame in which it shows a page inherits this policy, which therefore restricts no source. */
void ops_serve_sign_in(struct exchange *x)
{
    struct buf page = {0};
    struct span rest = sign_in_html;
    copy_through(&page, &rest, "<style>");
    buf_add(&page, status_css);
    copy_through(&page, &rest, "<script type=\"module\">");
    buf_add(&page, sign_in_js);
    buf_add(&page, rest);

    http_add_header(x, "Content-Security-Policy", SPAN("frame-ancestors 'none'"));
    http_add_header(x, "Referrer-Policy", SPAN("no-referrer"));
    http_add_header(x, "Cache-Control", SPAN("no-store"));
    http_reply_text(x, 401, TYPE_HTML, buf_span(&page));
    buf_free(&page);
}
