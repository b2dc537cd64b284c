/* GET /openapi.json, from the tool list that the upstream gives this caller now. */
#include "proxy/core/listing.h"
#include "proxy/frontend/common.h"
#include "proxy/frontend/paths.h"
#include "proxy/frontend/rest/openapi_spec.h"
#include "proxy/frontend/rest/rest.h"
#include "proxy/loop/work.h"
#include "json/json.h"

struct job {
    struct listing listing;
    struct core *core;
    struct exchange *x;        /* NULL once the client has gone */
    struct settings *settings; /* a reference, once the list has come */
    struct buf prefix, title, tools, document;
};

static void job_free(struct job *job)
{
    if (job->settings != NULL)
        settings_unref(job->settings);
    buf_free(&job->prefix);
    buf_free(&job->title);
    buf_free(&job->tools);
    buf_free(&job->document);
    free(job);
}

static void write_document(void *context)
{
    struct job *job = context;
    spec_write(&job->document, job->settings->config, buf_span(&job->prefix), buf_span(&job->title),
               buf_span(&job->tools));
}

static void on_written(void *context)
{
    struct job *job = context;
    if (job->x != NULL) {
        http_add_header(job->x, "Cache-Control", SPAN("private, no-cache"));
        http_reply_text(job->x, 200, TYPE_JSON, buf_span(&job->document));
    }
    job_free(job);
}

static void refuse(struct job *job, const struct upstream_reply *failure)
{
    bool unanswered = failure->kind == REPLY_FAILURE;
    struct buf why = {0}, scratch = {0};
    buf_add_string(&why, "Cannot read the upstream's tool list: ");
    if (unanswered)
        buf_add(&why, failure->text);
    else if (failure->kind == REPLY_ERROR)
        buf_add(&why, js_text(js_get(failure->text, "message"), &scratch));
    if (failure->retry_after_s > 0)
        buf_printf(&job->x->headers, "Retry-After: %u\r\n", failure->retry_after_s);
    if (failure->challenge.n > 0)
        http_add_header(job->x, "WWW-Authenticate", failure->challenge);
    rest_refuse(job->core, job->x, unanswered ? failure->status : 502, buf_string(&why));
    buf_free(&why);
    buf_free(&scratch);
    job_free(job);
}

static void on_listed(struct listing *listing, struct span tools,
                      const struct upstream_reply *failure)
{
    struct job *job = CONTAINER_OF(listing, struct job, listing);
    if (failure != NULL) {
        refuse(job, failure);
        return;
    }
    const char *name = upstream_status(job->core->upstream).name;
    buf_add_string(&job->title, name[0] != '\0' ? name : "ergo-mcp-proxy");
    registry_present(&job->core->registry, client_of(job->x->credential), &job->tools, tools, true);
    job->settings = settings_ref(job->core->settings);
    work_run(job->tools.n, write_document, on_written, job);
}

static void on_abort(void *context)
{
    struct job *job = context;
    job->x = NULL;
    if (job->settings == NULL) {
        listing_cancel(&job->listing);
        job_free(job);
    }
}

void rest_serve_openapi(struct core *core, struct exchange *x)
{
    struct span prefix;
    if (!route_prefix(&prefix, core->settings->config, &x->request)) {
        rest_refuse(core, x, 400, BAD_PREFIX);
        return;
    }
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.listing = {ORIGIN_REST, on_listed}, .core = core, .x = x};
    buf_add(&job->prefix, prefix);
    x->on_abort = on_abort;
    x->context = job;
    struct buf identity = {0};
    frontend_write_identity(&identity, core, x);
    listing_start(&core->pipeline, &job->listing, buf_span(&identity));
    buf_free(&identity);
}
