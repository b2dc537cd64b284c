#include "proxy/frontend/rest/images.h"

#include "json/json.h"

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

bool images_write_uri(struct rope *out, struct span type_string, struct span data_string,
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
           images_write_uri(out, js_get(block, "mimeType"), js_get(block, "data"), owner, opening,
                            closing);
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

void images_write_envelope(struct rope *out, const struct cached_response *response)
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
