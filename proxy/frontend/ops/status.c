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

/* In JSON a "<" can only be within a string. Escaped, it can end no element. */
static void add_inert(struct buf *page, struct span json)
{
    for (size_t i = 0; i < json.n; i++) {
        if (json.p[i] == '<')
            buf_add_string(page, "\\u003c");
        else
            buf_add_char(page, json.p[i]);
    }
}

static void send_page(struct exchange *x, int status, struct span snapshot)
{
    struct buf page = {0};
    struct span rest = status_html;
    copy_through(&page, &rest, "<style>");
    buf_add(&page, status_css);
    copy_through(&page, &rest, "<script id=\"snapshot\" type=\"application/json\">");
    add_inert(&page, snapshot);
    copy_through(&page, &rest, "<script type=\"module\">");
    buf_add(&page, status_js);
    buf_add(&page, rest);

    add_policy(x);
    http_reply_text(x, status, "text/html; charset=utf-8", buf_span(&page));
    buf_free(&page);
}

void ops_serve_status(struct ops ops, struct exchange *x)
{
    struct buf snapshot = {0};
    ops_write_snapshot(&snapshot, ops);
    http_add_header(x, "Cache-Control", SPAN("no-store"));
    if (span_is(x->request.query, "format=json"))
        http_reply_text(x, 200, TYPE_JSON, buf_span(&snapshot));
    else
        send_page(x, 200, buf_span(&snapshot));
    buf_free(&snapshot);
}

void ops_serve_status_sign_in(struct exchange *x)
{
    send_page(x, 401, SPAN("null"));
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
    http_reply_text(x, 401, "text/html; charset=utf-8", buf_span(&page));
    buf_free(&page);
}
