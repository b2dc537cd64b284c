/* Turns the result of a call into an HTTP reply. */
#include "base/hex.h"
#include "proxy/frontend/common.h"
#include "proxy/frontend/rest/rest.h"
#include "json/json.h"

#include <xxhash.h>

enum { ETAG_SIZE = 2 * sizeof(XXH64_hash_t) + 2 };

/*
 * Images as data: URIs, the form that mcpo gives and Open WebUI shows. They are added after the
 * envelope has been fitted to its budget, so they are never cut and, as over MCP, not counted.
 */

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* The text of a JSON string, without the escapes and line breaks that some encoders put in. Absent
 * if it has other characters than `alphabet`, so that it can end neither a string nor a link. */
static struct span plain_text(struct span string, const char *alphabet, struct buf *scratch)
{
    scratch->n = 0;
    struct span text = js_text(string, scratch);
    if (scratch->n > 0) {
        scratch->n = 0;
        for (size_t i = 0; i < text.n; i++)
            if (!is_blank(text.p[i]))
                scratch->p[scratch->n++] = text.p[i];
        buf_string(scratch);
        text = buf_span(scratch);
    }
    /* A quotation mark or a NUL follows the text, and stops strspn(). */
    return text.n > 0 && strspn(text.p, alphabet) == text.n ? text : SPAN_NONE;
}

bool rest_write_data_uri(struct rope *out, struct span type_string, struct span data_string,
                         struct blob *owner, const char *opening, const char *closing)
{
    struct buf type_text = {0}, data_text = {0};
    struct span type = plain_text(type_string, ALPHANUMERIC "/+-._;=", &type_text);
    struct span data = plain_text(data_string, ALPHANUMERIC "+/=", &data_text);
    bool is_valid = type.n > 0 && data.n > 0;
    if (is_valid) {
        buf_printf(&out->text, "%sdata:%.*s;base64,", opening, SPAN_ARG(type));
        if (data_text.n > 0)
            buf_add(&out->text, data);
        else
            rope_refer(out, data, owner);
        buf_add_string(&out->text, closing);
    }
    buf_free(&type_text);
    buf_free(&data_text);
    return is_valid;
}

/* False if the block is not a well-formed image. */
static bool write_uri(struct rope *out, struct span block, struct blob *owner, const char *opening,
                      const char *closing)
{
    return js_is(js_get(block, "type"), "image") &&
           rest_write_data_uri(out, js_get(block, "mimeType"), js_get(block, "data"), owner,
                               opening, closing);
}

static void write_json(struct rope *out, const struct cached_response *response)
{
    struct span envelope = response->envelope, meta = js_get(envelope, "meta");
    struct span rest =
        meta.n > 0 ? span_between(meta.p + meta.n - 1, envelope.p + envelope.n) : SPAN_NONE;
    rope_refer(out, (struct span){envelope.p, envelope.n - rest.n}, response->owner);
    bool has_any = false;
    for (struct js_walk w = js_elements(response->answer.blocks); meta.n > 0 && js_next(&w);)
        has_any |=
            write_uri(out, w.value, response->owner, has_any ? ",\"" : ",\"images\":[\"", "\"");
    buf_add_string(&out->text, has_any ? "]" : "");
    buf_add(&out->text, rest);
}

/* Writes the response's envelope with a URI for each image: in meta.images, or as Markdown. */
static void write_envelope(struct rope *out, const struct cached_response *response)
{
    if (response->answer.blocks.n == 0 || response->view.raw) {
        rope_refer(out, response->envelope, response->owner);
    } else if (response->view.format != VIEW_MARKDOWN) {
        write_json(out, response);
    } else {
        rope_refer(out, response->envelope, response->owner);
        for (struct js_walk w = js_elements(response->answer.blocks); js_next(&w);)
            write_uri(out, w.value, response->owner, "\n![](", ")\n");
    }
}

/* The reply */

static const char *type_of(const struct cached_response *response)
{
    /* The body from a REST bridge can be anything, and must not be run as a page of ours. */
    if (response->view.raw && response->answer.format == FORMAT_TEXT)
        return "text/plain; charset=utf-8";
    return response->view.format == VIEW_MARKDOWN ? "text/markdown; charset=utf-8" : TYPE_JSON;
}

static void send_envelope(struct exchange *x, const struct cached_response *response)
{
    struct rope body = {0};
    if (response->left_out.n > 0)
        http_add_header(x, "Envelope-Meta", response->left_out);
    write_envelope(&body, response);
    http_reply(x, response->answer.code != 0 ? response->answer.code : 200, type_of(response),
               &body);
    rope_free(&body);
}

/* The answer and the view options determine the envelope, so its bytes need not be hashed. */
static struct span write_etag(char out[ETAG_SIZE], const struct cached_response *response)
{
    struct view_options view = response->view;
    view.with_blocks = true;
    view.max_tokens = response->truncated ? view.max_tokens : 0;
    struct view_bytes bytes = view_options_bytes(&view);
    XXH64_hash_t hash =
        XXH3_64bits_withSeed(&bytes, sizeof bytes, response->id + response->envelope.n);
    hex_write(out + 1, &hash, sizeof hash);
    out[0] = out[ETAG_SIZE - 1] = '"';
    return (struct span){out, ETAG_SIZE};
}

/* The weak comparison of RFC 9110, section 13.1.2: a gateway that compresses adds "W/". */
static bool lists_etag(struct span list, struct span etag)
{
    while (list.n > 0) {
        struct span item = span_trim(span_cut(&list, ','));
        if (span_is(item, "*") || span_equal(span_after(item, span_starts(item, "W/") * 2), etag))
            return true;
    }
    return false;
}

static bool client_has(const struct http_request *request, struct span etag)
{
    for (size_t i = 0; i < request->field_count; i++)
        if (span_is_nocase(request->fields[i].name, "If-None-Match") &&
            lists_etag(request->fields[i].value, etag))
            return true;
    return false;
}

/* The upstream's own bytes have no `meta` to say this. */
static void mark_raw(struct exchange *x, const struct served *served)
{
    if (served->notes.stale)
        http_add_header(x, "Envelope-Meta", SPAN("{\"stale\":true}"));
    else if (served->notes.suspect != NULL)
        buf_printf(&x->headers, "Envelope-Meta: {\"suspect\":\"%s\"}\r\n", served->notes.suspect);
}

void rest_reply(struct exchange *x, const struct served *served)
{
    const struct cached_response *response = served->response;
    frontend_add_headers(x, served);
    if (response->view.raw)
        mark_raw(x, served);
    if (rest_is_read(x)) {
        /* A downstream cache is not told of invalidations, so it must revalidate each time. */
        http_add_header(x, "Cache-Control", SPAN("private, no-cache"));
        http_add_header(x, "Vary", SPAN("Accept"));
    }
    if (response->answer.code == 0 && served->outcome != OUTCOME_BYPASS) {
        char room[ETAG_SIZE];
        struct span etag = write_etag(room, response);
        http_add_header(x, "ETag", etag);
        if (rest_is_read(x) && client_has(&x->request, etag)) {
            http_reply(x, 304, NULL, NULL);
            return;
        }
    }
    send_envelope(x, response);
}

void rest_refuse(const struct core *core, struct exchange *x, int status, const char *why)
{
    const struct counter *counter = &core->settings->counter;
    struct cached_response response;
    cached_response_failure(&response, status, span_of(why),
                            (struct view_request){SPAN(""), view_options_plain(counter), counter});
    send_envelope(x, &response);
    cached_response_free(&response);
}
