/* Decides whether a response is a success or a failure, and puts its answer together. */
#include "normalize/normalize.h"

#include "normalize/attachments.h"
#include "normalize/content.h"
#include "normalize/detect.h"
#include "normalize/failure.h"
#include "normalize/pattern.h"
#include "normalize/text/text.h"
#include "json/json.h"

#define HTTP_OK 200

/* An answer under construction. Its buffers may still move, so spans are made only at the end. */
struct draft {
    int code;
    int marked_code; /* what the error_match that matched says the code is, or 0 */
    enum answer_format format;
    struct buf payload, upstream, text;
    bool no_cache, no_store;
    bool is_exact; /* the payload holds text that has to stay byte for byte */
};

static void finish(struct normalized *out, struct draft *draft, struct span blocks,
                   struct span layout)
{
    *out = (struct normalized){.answer = {.code = draft->code, .format = draft->format},
                               .no_cache = draft->no_cache,
                               .no_store = draft->no_store && draft->code == 0,
                               .storage = draft->payload};
    struct span parts[] = {buf_span(&draft->upstream), buf_span(&draft->text), blocks, layout};
    struct span *targets[] = {&out->answer.upstream, &out->answer.text, &out->answer.blocks,
                              &out->answer.layout};
    buf_room(&out->storage, parts[0].n + parts[1].n + blocks.n + layout.n); /* the last realloc */
    out->answer.payload = buf_span(&out->storage);
    for (size_t i = 0; i < COUNT(parts); i++) {
        if (parts[i].n > 0)
            *targets[i] = (struct span){out->storage.p + out->storage.n, parts[i].n};
        buf_add(&out->storage, parts[i]);
    }
    buf_free(&draft->upstream);
    buf_free(&draft->text);
}

static int code_of_mark(const char *mark)
{
    int64_t code = 0;
    return mark != NULL && js_to_int(span_of(mark), &code) && code >= 400 && code <= 599 ? (int)code
                                                                                         : 0;
}

/* Applies the operator's patterns to one text. True if it is a failure by them. */
static bool apply_patterns(struct draft *draft, struct span text,
                           const struct normalize_rules *rules)
{
    const char *mark = NULL;
    enum match error = patterns_match_mark(&rules->error_match, text, &mark);
    if (draft->marked_code == 0 && !rules->ignore_marks)
        draft->marked_code = code_of_mark(mark);
    draft->no_cache = draft->no_cache || error == MATCH_GAVE_UP ||
                      patterns_match(&rules->no_cache_match, text) != MATCH_NO;
    return error == MATCH_YES;
}

/*
 * Applies the built-in rules. True if they find a failure. What a tool read from a file, or wrote
 * beside typed data, may look like a failure without being one, so it is at most doubtful.
 */
static bool detect(struct draft *draft, const struct document *document, bool is_content,
                   const struct normalize_rules *rules)
{
    enum detection detection = rules->detect_errors ? detect_failure(document) : DETECTED_NOTHING;
    draft->no_store |= detection != DETECTED_NOTHING;
    is_content |= rules->verbatim ? tool_returns_exact_text(rules->tool) : rules->tool.reads_files;
    return detection == DETECTED_FAILURE && !is_content;
}

static bool keeps_text_whole(const struct normalize_rules *rules, const struct document *document)
{
    if (rules->wrap || rules->verbatim)
        return true;
    if (document->json.n > 0 || document->text.n == 0)
        return false;
    return rules->keep == KEEP_ALL_TEXT ||
           (rules->keep == KEEP_DOCUMENTS && text_is_document(document->text));
}

static void keep_metadata(struct draft *draft, const struct marks *marks)
{
    struct buf *out = &draft->upstream;
    if (marks->meta.n == 0 || marks->metadata.n == 0) {
        buf_add(out, marks->meta.n > 0 ? marks->meta : marks->metadata);
        return;
    }
    buf_add_char(out, '{');
    js_add_member(out, "meta", marks->meta);
    js_add_member(out, "metadata", marks->metadata);
    buf_add_char(out, '}');
}

static void write_error(struct draft *draft, int code, struct span message, struct span details)
{
    draft->code = code;
    draft->format = details.n > 0 ? FORMAT_JSON : FORMAT_TEXT;
    buf_printf(&draft->payload, "{\"code\":%d,\"message\":", code);
    js_quote(&draft->payload, message);
    js_add_member(&draft->payload, "details", details);
    buf_add_char(&draft->payload, '}');
}

/* The message comes from `source`, which may be the same document as `details`. */
static void set_error(struct draft *draft, int status, const struct document *source,
                      const struct document *details)
{
    if (document_is_envelope(details))
        keep_metadata(draft, &details->marks);
    draft->code = failure_code_of_own_envelope(details);
    if (draft->code != 0) {
        buf_add(&draft->payload, details->marks.error);
        return;
    }
    struct buf message = {0};
    failure_message(&message, source);
    if (message.n == 0 && status >= 400)
        buf_printf(&message, "The upstream answered with HTTP status %d", status);
    else if (message.n == 0)
        buf_add_string(&message, "The upstream reported a failure without a message");
    int code = draft->marked_code != 0 ? draft->marked_code
                                       : failure_code(status, buf_span(&message), details->json);
    write_error(draft, code, buf_span(&message), details->json);
    buf_free(&message);
}

/* Takes over the document's JSON buffer as the payload, to avoid copying it. */
static void set_data(struct draft *draft, struct document *document)
{
    struct span data = document->json;
    if (data.n == 0) {
        draft->format = document_write(document, &draft->payload);
        return;
    }
    /* An envelope that is served as a success may hold an error, which unwrapping would hide. */
    if (document_is_envelope(document) && document->marks.data.n > 0 &&
        !detect_failure_mark(document)) {
        keep_metadata(draft, &document->marks);
        data = document->marks.data;
        memmove(document->compact.p, data.p, data.n);
    }
    draft->format = FORMAT_JSON;
    draft->payload = document->compact;
    draft->payload.n = data.n;
    document->compact = (struct buf){0};
}

static void keep_whole(struct draft *draft, struct span text)
{
    draft->format = FORMAT_TEXT;
    draft->is_exact = true;
    text_keep_whole(&draft->payload, text);
}

void normalize_body(struct normalized *out, struct span body, int status,
                    const struct normalize_rules *rules)
{
    struct draft draft = {0};
    struct document document;
    document_read(&document, body);
    bool matched = apply_patterns(&draft, document.text, rules);
    if (status >= 400 || matched || detect(&draft, &document, false, rules))
        set_error(&draft, status, &document, &document);
    else if (keeps_text_whole(rules, &document))
        keep_whole(&draft, document.quoted ? document.text : body);
    else
        set_data(&draft, &document);
    document_free(&document);
    finish(out, &draft, SPAN_NONE, SPAN_NONE);
}

/* Several text blocks give an array. No element is taken for an envelope or a failure. */
static void set_data_per_block(struct draft *draft, const struct content *content,
                               const struct normalize_rules *rules)
{
    buf_add_char(&draft->payload, '[');
    for (size_t i = 0; i < content->count; i++) {
        enum answer_format before = draft->format;
        struct document document;
        document_read(&document, content_text(content, i));
        js_comma(&draft->payload);
        if (keeps_text_whole(rules, &document))
            keep_whole(draft, content_text(content, i));
        else
            draft->format = document_write(&document, &draft->payload);
        if (i > 0 && draft->format != before)
            draft->format = FORMAT_MIXED;
        document_free(&document);
    }
    buf_add_char(&draft->payload, ']');
}

static void set_data_from_text(struct draft *draft, const struct content *content,
                               struct document *document, const struct normalize_rules *rules)
{
    if (content->count > 1)
        set_data_per_block(draft, content, rules);
    else if (content->count > 0 && keeps_text_whole(rules, document))
        keep_whole(draft, buf_span(&content->text));
    else
        set_data(draft, document);
}

/* Under `verbatim`, takes structuredContent with its wrapper. False if there is none to take. */
static bool set_data_verbatim(struct draft *draft, const struct content *content,
                              const struct normalize_rules *rules)
{
    if (!rules->verbatim || content->wrapped.n == 0)
        return false;
    struct js_scan scan = js_parse(content->wrapped, JS_LENIENT, &draft->payload);
    if (scan.depth > DATA_DEPTH_MAX)
        draft->payload.n = 0;
    draft->format = FORMAT_JSON;
    return draft->payload.n > 0;
}

static void answer_from_text(struct draft *draft, const struct content *content, bool failed,
                             const struct normalize_rules *rules)
{
    struct document document;
    document_read(&document, buf_span(&content->text));
    bool is_typed_string = rules->tool.typed && content->wrapped.n > 0;
    if (failed || (!is_typed_string && detect(draft, &document, false, rules)))
        set_error(draft, HTTP_OK, &document, &document);
    else if (!set_data_verbatim(draft, content, rules))
        set_data_from_text(draft, content, &document, rules);
    document_free(&document);
}

/* Under `wrap` the text is the data, and whatever else structuredContent says goes beside it. */
static void keep_both(struct draft *draft, struct span text, const struct document *structured)
{
    struct buf rest = {0}, scratch = {0};
    bool repeated = false;
    for (struct js_walk w = js_members(structured->json); js_next(&w); scratch.n = 0) {
        if (!repeated && js_type(w.value) == JS_STRING &&
            span_equal(js_text(w.value, &scratch), text)) {
            repeated = true;
            continue;
        }
        js_comma(&rest);
        buf_add(&rest, span_between(w.name.p, w.value.p + w.value.n));
    }
    keep_whole(draft, text);
    if (!repeated || rest.n > 0) {
        draft->payload.n--;
        buf_add_string(&draft->payload, ",\"_json\":");
        if (repeated) {
            buf_add_char(&draft->payload, '{');
            buf_add(&draft->payload, buf_span(&rest));
            buf_add_char(&draft->payload, '}');
        } else {
            document_write(structured, &draft->payload);
        }
        buf_add_char(&draft->payload, '}');
    }
    buf_free(&rest);
    buf_free(&scratch);
}

/* A result with structuredContent, read once for both the verdict and the data. */
struct structured_result {
    const struct content *content;
    struct document structured;
    struct document text; /* empty unless it differs from `structured` */
    bool differs;
    struct buf own_text; /* the text that repeats no part of `structured` */
};

static bool detect_in_structure(struct draft *draft, const struct structured_result *r,
                                const struct normalize_rules *rules)
{
    if (!rules->tool.typed)
        return detect(draft, &r->structured, false, rules) || detect(draft, &r->text, false, rules);
    if (r->own_text.n > 0)
        detect(draft, &r->text, true, rules);
    enum detection detection =
        rules->detect_errors ? detect_typed_failure(&r->structured) : DETECTED_NOTHING;
    draft->no_store |= detection != DETECTED_NOTHING;
    return detection == DETECTED_FAILURE;
}

/* Returns whether the payload now holds the text. */
static bool set_data_from_structure(struct draft *draft, struct structured_result *r,
                                    const struct normalize_rules *rules)
{
    if (set_data_verbatim(draft, r->content, rules))
        return false;
    bool wraps = rules->wrap && r->content->count > 0;
    if (wraps && r->differs)
        keep_both(draft, buf_span(&r->content->text), &r->structured);
    else if (wraps)
        set_data_from_text(draft, r->content, &r->text, rules);
    else if (r->structured.quoted && !rules->wrap && keeps_text_whole(rules, &r->structured))
        keep_whole(draft, r->structured.text);
    else
        set_data(draft, &r->structured);
    return wraps;
}

static void answer_from_structure(struct draft *draft, const struct content *content, bool failed,
                                  const struct normalize_rules *rules)
{
    struct structured_result r = {.content = content, .differs = content_text_differs(content)};
    document_read(&r.structured, content->structured);
    document_read(&r.text, r.differs ? buf_span(&content->text) : SPAN_NONE);
    if (r.differs)
        content_add_own_text(&r.own_text, content, r.structured.json);
    if (r.differs || content->count == 0)
        failed |= apply_patterns(draft, r.structured.text, rules);

    bool has_text;
    if (failed || detect_in_structure(draft, &r, rules)) {
        bool has_details = r.structured.json.n > 0;
        set_error(draft, HTTP_OK, r.differs && has_details ? &r.text : &r.structured,
                  &r.structured);
        has_text = has_details && r.text.json.n == 0;
    } else {
        has_text = set_data_from_structure(draft, &r, rules);
    }
    if (r.own_text.n > 0 && !has_text)
        js_quote(&draft->text, buf_span(&r.own_text));
    document_free(&r.structured);
    document_free(&r.text);
    buf_free(&r.own_text);
}

void normalize_result(struct normalized *out, struct span result,
                      const struct normalize_rules *rules)
{
    struct draft draft = {0};
    struct content content;
    content_read(&content, result);
    draft.no_store = content.is_guessed;
    bool failed = apply_patterns(&draft, buf_span(&content.text), rules) || content.is_error;
    if (content.structured.n > 0)
        answer_from_structure(&draft, &content, failed, rules);
    else
        answer_from_text(&draft, &content, failed, rules);
    struct buf *parts[] = {&draft.payload, &draft.upstream, &draft.text, NULL};
    for (size_t i = 0; parts[i] != NULL; i++) {
        if (!rules->wrap && !rules->verbatim && !draft.is_exact)
            attachments_add_files(&content.blocks, buf_span(parts[i]));
        attachments_refer_to(buf_span(&content.blocks), parts[i]);
    }
    finish(out, &draft, buf_span(&content.blocks), buf_span(&content.layout));
    content_free(&content);
}

/* The HTTP status that a JSON-RPC code stands for. */
static int status_of_rpc_code(struct span code)
{
    int64_t number = 0;
    js_to_int(code, &number);
    if (number == -32601 || number == -32002) /* no such method; no such resource */
        return 404;
    return number == -32602 || number == -32600 ? 400 : 502;
}

void normalize_rpc_error(struct normalized *out, struct span error)
{
    struct draft draft = {0};
    struct document document;
    struct buf message = {0};
    document_read(&document, error);
    failure_message(&message, &document);
    /* The message goes first: -32602 is sent for an unknown tool as well as for bad arguments. */
    int code = failure_code(HTTP_OK, buf_span(&message), document.json);
    if (code == 502)
        code = status_of_rpc_code(js_get(document.json, "code"));
    write_error(&draft, code, buf_span(&message), document.json);
    buf_free(&message);
    document_free(&document);
    finish(out, &draft, SPAN_NONE, SPAN_NONE);
}

void normalize_failure(struct normalized *out, int code, struct span message)
{
    struct draft draft = {0};
    write_error(&draft, code, message, SPAN_NONE);
    finish(out, &draft, SPAN_NONE, SPAN_NONE);
}

void normalized_free(struct normalized *normalized)
{
    buf_free(&normalized->storage);
    *normalized = (struct normalized){0};
}
