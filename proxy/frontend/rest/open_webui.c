/*
 * Replies that Open WebUI hands to its model unchanged.
 *
 * It parses a JSON reply and indents it again, which doubles the tokens and rounds decimals. Only a
 * JSON string comes through as it is, in every version and also when the browser makes the call. So
 * the reply is the text of the call's MCP result as one string, with the notes that this has.
 */
#include "normalize/attachments.h"
#include "normalize/conform.h"
#include "normalize/equivalence.h"
#include "proxy/frontend/common.h"
#include "proxy/frontend/mcp/mcp_response.h"
#include "proxy/frontend/rest/rest.h"

enum { COMPARED_BLOCKS_MAX = 16 }; /* each comparison reads all of structuredContent */

struct job {
    struct buf message;  /* the JSON-RPC response that an MCP client would get */
    bool is_passthrough; /* the tool's own result, which has no envelope */
};

struct reply {
    struct buf text;   /* the inside of a JSON string */
    struct rope files; /* elements of an array, each after a comma */
};

static void begin_line(struct reply *reply)
{
    if (reply->text.n > 0)
        buf_add_string(&reply->text, "\\n");
}

/* A string adds its text, and any other value its JSON. */
static void add_line(struct reply *reply, struct span value)
{
    if (value.n == 0)
        return;
    begin_line(reply);
    if (js_type(value) == JS_STRING)
        buf_add_bytes(&reply->text, value.p + 1, value.n - 2);
    else
        js_escape(&reply->text, value);
}

/* Older versions skip the element after each that they take out, so an empty one stands between. */
static bool add_file(struct reply *reply, struct span type, struct span data)
{
    const char *opening = rope_size(&reply->files) > 0 ? ",\"\",\"" : ",\"";
    return rest_write_data_uri(&reply->files, type, data, NULL, opening, "\"");
}

static void add_block(struct reply *reply, struct span block)
{
    struct span resource = js_get(block, "resource"), text = js_get(block, "text");
    if (resource.n > 0) {
        struct span type = js_get(resource, "mimeType"), blob = js_get(resource, "blob");
        add_line(reply, js_get(resource, "uri"));
        add_line(reply, js_get(resource, "text"));
        if (!add_file(reply, type.n > 0 ? type : SPAN("\"application/octet-stream\""), blob))
            add_line(reply, blob);
    } else if (!add_file(reply, js_get(block, "mimeType"), js_get(block, "data"))) {
        add_line(reply, js_is(js_get(block, "type"), "text") ? text : block);
    }
}

/* Writes structuredContent without base64 that a block has, and without our note, which a block
 * has too. */
static void write_data(struct buf *out, struct span structured, struct span content)
{
    struct buf compact = {0};
    js_parse(structured, JS_LENIENT, &compact);
    if (js_type(buf_span(&compact)) == JS_OBJECT)
        rpc_set_member(out, buf_span(&compact), NOTE_NAME, SPAN_NONE);
    else if (js_type(buf_span(&compact)) > JS_NULL)
        buf_add(out, buf_span(&compact));
    if (out->n > 0)
        attachments_refer_to(content, out);
    buf_free(&compact);
}

static bool text_matches(struct span block, bool (*compare)(struct span text, struct span value),
                         struct span value)
{
    struct buf scratch = {0};
    struct span text = js_text(js_get(block, "text"), &scratch);
    bool matches = text.n > 0 && value.n > 0 && compare(text, value);
    buf_free(&scratch);
    return matches;
}

/* Whether a block says all that the data does, which may wrap it in one member. */
static bool is_written_out(struct span data, struct span content)
{
    struct js_walk members = js_members(data);
    struct span first = js_next(&members) ? members.value : SPAN_NONE;
    struct span only = first.n > 0 && !js_next(&members) ? first : SPAN_NONE;
    struct js_walk w = js_elements(content);
    for (size_t i = 0; i < COMPARED_BLOCKS_MAX && js_next(&w); i++)
        if (text_matches(w.value, text_is_equivalent, data) ||
            text_matches(w.value, text_is_equivalent, only))
            return true;
    return false;
}

/* A typed tool's text may be only a summary. Its data then comes first, and each thing once. */
static void read_result(struct reply *reply, const struct job *job, struct span result)
{
    struct span content = js_get(result, "content");
    struct buf data = {0};
    if (job->is_passthrough) {
        if (js_type(js_get(result, "isError")) == JS_TRUE)
            buf_add_string(&reply->text, "Error:");
        write_data(&data, js_get(result, "structuredContent"), content);
    }
    struct span extra = is_written_out(buf_span(&data), content) ? SPAN_NONE : buf_span(&data);
    add_line(reply, content.n > 0 || extra.n > 0 ? extra : result);
    size_t compared = 0;
    for (struct js_walk w = js_elements(content); js_next(&w);)
        if (compared++ >= COMPARED_BLOCKS_MAX || !text_matches(w.value, text_repeats_part, extra))
            add_block(reply, w.value);
    buf_free(&data);
}

/* Open WebUI takes a file out of the text only if it is a data: URI in a list. */
static void write_reply(void *context, struct buf *out)
{
    const struct job *job = context;
    struct reply reply = {0};
    struct span message = buf_span(&job->message), result = js_get(message, "result");
    if (result.n > 0)
        read_result(&reply, job, result);
    else
        add_line(&reply, message);

    bool is_list = rope_size(&reply.files) > 0;
    buf_add_string(out, is_list ? "[\"" : "\"");
    if (span_starts(buf_span(&reply.text), is_list ? "data:" : "data:image/") &&
        !span_contains(buf_span(&reply.text), ";base64,"))
        buf_add_char(out, ' '); /* or it would be taken for a file */
    buf_add(out, buf_span(&reply.text));
    buf_add_char(out, '"');
    rope_flatten(out, &reply.files);
    buf_add_string(out, is_list ? "]" : "");
    buf_free(&reply.text);
    rope_free(&reply.files);
}

static void job_free(void *context)
{
    buf_free(&((struct job *)context)->message);
    free(context);
}

/* The status is 200 for a failure too, since Open WebUI quotes any other reply inside an error. */
void rest_reply_open_webui(struct exchange *x, const struct served *served)
{
    struct job *job = xcalloc(1, sizeof *job);
    if (served->response != NULL) {
        struct rope message = {0};
        response_write_tool_result(&message, SPAN_NONE, ERA_MODERN, served, SPAN_NONE);
        rope_flatten(&job->message, &message);
        rope_free(&message);
        job->is_passthrough = served->response->passthrough;
    } else {
        buf_add_char(&job->message, '{');
        js_add_member(&job->message, served->passed->kind == REPLY_ERROR ? "error" : "result",
                      served->passed->text);
        buf_add_char(&job->message, '}');
    }
    frontend_add_headers(x, served);
    http_add_header(x, "Cache-Control", SPAN("no-store"));
    http_reply_later(x, TYPE_JSON, job->message.n, write_reply, job_free, job);
}
