/* Everything is built with hidden visibility, so the public header is all that is exported. */
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#include "normalize/library/ergo-mcp-normalize.h"
#pragma GCC visibility pop

#include "normalize/normalize.h"
#include "normalize/view/view.h"
#include "json/json.h"

#define KNOWN_FLAGS (ERGO_MCP_WRAP | ERGO_MCP_NO_DETECT_ERRORS | ERGO_MCP_MARKDOWN)

/* One call. `text` gains the envelope, or what was wrong. */
struct job {
    struct normalize_rules rules;
    struct render_options view;
    struct normalized normalized;
    struct buf text;
    size_t tokens;
};

static bool compile(struct patterns *patterns, const char *const *sources, struct buf *why)
{
    for (size_t i = 0; sources != NULL && sources[i] != NULL; i++) {
        buf_printf(why, "error_match[%zu]: ", i);
        if (!patterns_add(patterns, sources[i], why))
            return false;
        why->n = 0;
    }
    return true;
}

static bool begin(struct job *job, const struct ergo_mcp_options *options)
{
    const struct ergo_mcp_options defaults = {0}, *o = options != NULL ? options : &defaults;
    *job = (struct job){
        .rules = {.wrap = (o->flags & ERGO_MCP_WRAP) != 0,
                  .detect_errors = (o->flags & ERGO_MCP_NO_DETECT_ERRORS) == 0},
        .view = {.endpoint = span_of(o->endpoint),
                 .timestamp_ms = o->timestamp_ms,
                 .execution_time_ms = o->execution_time_ms,
                 .with_blocks = true,
                 .format = (o->flags & ERGO_MCP_MARKDOWN) != 0 ? VIEW_MARKDOWN : VIEW_JSON,
                 .max_tokens = o->max_tokens},
    };
    if ((o->flags & ~(unsigned)KNOWN_FLAGS) != 0) {
        buf_printf(&job->text, "flags: %#x has bits that this version does not know", o->flags);
        return false;
    }
    if (o->model_type != NULL &&
        !model_find(span_of(o->model_type), &job->view.counter.model, &job->text))
        return false;
    return compile(&job->rules.error_match, o->error_match, &job->text);
}

static enum ergo_mcp_status render(struct job *job)
{
    struct view view;
    bool fits = view_render(&view, &job->normalized.answer, &job->view) == VIEW_OK;
    buf_free(&job->text);
    job->text = view.text;
    job->tokens = view.tokens;
    if (!fits)
        buf_printf(&job->text, "max_tokens: %zu is too small; this answer needs %zu",
                   job->view.max_tokens, view.minimum);
    return fits ? ERGO_MCP_OK : ERGO_MCP_BAD_OPTION;
}

static enum ergo_mcp_status end(struct job *job, enum ergo_mcp_status status,
                                struct ergo_mcp_envelope *out)
{
    *out = (struct ergo_mcp_envelope){.size = job->text.n};
    out->text = buf_take(&job->text);
    if (status == ERGO_MCP_OK) {
        out->tokens = job->tokens;
        out->code = job->normalized.answer.code;
    }
    patterns_free(&job->rules.error_match);
    normalized_free(&job->normalized);
    return status;
}

enum ergo_mcp_status ergo_mcp_normalize(struct ergo_mcp_envelope *out, const char *body,
                                        size_t size, int http_status,
                                        const struct ergo_mcp_options *options)
{
    struct job job;
    if (!begin(&job, options))
        return end(&job, ERGO_MCP_BAD_OPTION, out);
    normalize_body(&job.normalized, (struct span){body, size}, http_status, &job.rules);
    return end(&job, render(&job), out);
}

enum ergo_mcp_status ergo_mcp_normalize_result(struct ergo_mcp_envelope *out, const char *result,
                                               size_t size, const struct ergo_mcp_options *options)
{
    struct job job;
    if (!begin(&job, options))
        return end(&job, ERGO_MCP_BAD_OPTION, out);
    struct js_scan scan = js_parse((struct span){result, size}, JS_LENIENT | JS_ANY_DEPTH, NULL);
    if (js_type(scan.value) != JS_OBJECT) {
        buf_printf(&job.text, "the result is not a JSON object (read up to byte %zu)", scan.stop);
        return end(&job, ERGO_MCP_BAD_RESULT, out);
    }
    normalize_result(&job.normalized, scan.value, &job.rules);
    return end(&job, render(&job), out);
}

void ergo_mcp_envelope_free(struct ergo_mcp_envelope *envelope)
{
    free(envelope->text);
    *envelope = (struct ergo_mcp_envelope){0};
}

const char *ergo_mcp_version(void)
{
    return PROJECT_VERSION;
}
