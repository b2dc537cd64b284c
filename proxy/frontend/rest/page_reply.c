/* Turns the answer to a page's call into an HTML reply. */
#include <time.h>

#include "base/memory.h"
#include "proxy/frontend/common.h"
#include "proxy/frontend/rest/rest.h"
#include "proxy/loop/work.h"
#include "json/json.h"

extern const struct span page_height_js, page_notice_js;

static void fill_template(struct buf *out, const char *text, struct span data)
{
    for (const char *at; (at = strstr(text, PAGE_DATA_MARKER)) != NULL;) {
        buf_add(out, span_between(text, at));
        frontend_add_inert_json(out, data);
        text = at + strlen(PAGE_DATA_MARKER);
    }
    buf_add_string(out, text);
}

/* Nothing of ours may precede the doctype, or browsers would lay the page out in quirks mode. */
static struct span take_doctype(struct span *html)
{
    struct span rest = *html;
    for (const char *end; span_starts(rest, "<!--") || span_starts(rest, "<?");) {
        const char *closing = rest.p[1] == '?' ? ">" : "-->";
        end = memmem(rest.p, rest.n, closing, strlen(closing));
        if (end == NULL)
            return SPAN_NONE;
        rest = span_trim(span_after(rest, (size_t)(end - rest.p) + strlen(closing)));
    }
    if (!span_starts_nocase(rest, "<!doctype"))
        return SPAN_NONE;
    span_cut(&rest, '>');
    struct span doctype = span_between(html->p, rest.p);
    *html = span_after(*html, doctype.n);
    return doctype;
}

/* It comes first, so that no unclosed element can swallow it. It is no <div>, since that would end
 * the head, and a Content-Security-Policy in a <meta> only counts there. */
static void add_notice(struct buf *out, struct span notice)
{
    buf_printf(out, "<noscript>%.*s</noscript><script>%.*s</script>", SPAN_ARG(notice),
               SPAN_ARG(page_notice_js));
}

/* `data` is JSON: for a template the answer's, and otherwise the string that the page's query
 * picked. `notice` is plain text of our own, to be shown above the page; or absent. */
static void write_html(struct buf *out, const struct page_config *page, struct span data,
                       struct span notice)
{
    struct buf text = {0};
    if (page->template_text != NULL)
        fill_template(&text, page->template_text, data);
    else
        js_unquote(&text, data);
    struct span html = span_trim(span_skip_bom(buf_span(&text)));

    /* Open WebUI would take a text that opens like a URL for the address of a page to load. */
    buf_add(out, span_starts(html, "<") ? take_doctype(&html) : SPAN("<!doctype html>"));
    if (notice.n > 0)
        add_notice(out, notice);
    buf_add(out, html);
    struct span source = page->template_text != NULL ? span_of(page->template_text) : html;
    if (!span_contains(source, "iframe:height"))
        buf_printf(out, "\n<script>%.*s</script>\n", SPAN_ARG(page_height_js));
    buf_free(&text);
}

struct page_job {
    struct exchange *x;        /* NULL once the client has gone */
    struct settings *settings; /* a reference, for `page` */
    const struct page_config *page;
    struct served served;
    struct cached_response response; /* its owner is a reference */
    struct blob *html;               /* NULL if there is no page, and then: */
    struct buf why;
};

static void write_notice(struct buf *out, const struct served *served)
{
    if (served->outcome == OUTCOME_STALE) {
        char when[sizeof "2000-01-01 00:00:00 UTC"] = "";
        time_t seconds = (time_t)(served->response->timestamp_ms / 1000);
        struct tm parts;
        if (gmtime_r(&seconds, &parts) != NULL)
            strftime(when, sizeof when, "%F %T UTC", &parts);
        buf_printf(out, "This page is stale: it shows the answer of %s, %s.", when,
                   served->notes.stale ? "since the server has no good one now"
                                       : "while a new one is being fetched");
    } else if (served->notes.suspect != NULL) {
        buf_printf(out, "This page is suspect: %s.", served->notes.suspect);
    }
}

/* Runs on the worker pool if the answer is large. */
static void render(void *context)
{
    struct page_job *job = context;
    struct span data = js_get(job->response.envelope, "data");
    if (job->page->html != NULL && (js_type(data) != JS_STRING || js_is(data, ""))) {
        struct buf scratch = {0};
        struct span hint =
            js_text(js_get(js_get(job->response.envelope, "meta"), "hint"), &scratch);
        buf_printf(&job->why, "The answer holds no page: the query %s gives no text.%s%.*s",
                   job->page->html, hint.n > 0 ? " " : "", SPAN_ARG(hint));
        buf_free(&scratch);
        return;
    }
    struct buf notice = {0}, html = {0};
    write_notice(&notice, &job->served);
    write_html(&html, job->page, data, buf_span(&notice));
    job->html = blob_take(&html);
    buf_free(&notice);
}

static void send_failure(const struct page_job *job, int code, struct span why)
{
    const struct counter *counter = &job->settings->counter;
    struct cached_response failure;
    cached_response_failure(
        &failure, code, why,
        (struct view_request){span_of(job->page->endpoint), view_options_plain(counter), counter});
    struct served served = job->served;
    served.response = &failure;
    rest_reply(job->x, &served);
    cached_response_free(&failure);
}

/* Open WebUI embeds a reply only if it is text/html and inline. The sandbox gives the page an
 * origin of its own, also when a browser opens it directly. */
static void send_page(const struct page_job *job)
{
    struct exchange *x = job->x;
    frontend_add_headers(x, &job->served);
    http_add_header(x, "Content-Disposition", SPAN("inline"));
    http_add_header(x, "Content-Security-Policy", SPAN("sandbox allow-scripts"));
    http_add_header(x, "Referrer-Policy", SPAN("no-referrer"));
    http_add_header(x, "Cache-Control", SPAN("private, no-cache"));
    struct rope body = {0};
    rope_refer(&body, job->html->bytes, job->html);
    http_reply(x, 200, TYPE_HTML, &body);
    rope_free(&body);
}

static void job_free(struct page_job *job)
{
    settings_unref(job->settings);
    cached_response_free(&job->response);
    blob_unref(job->html);
    buf_free(&job->why);
    free(job);
}

static void on_rendered(void *context)
{
    struct page_job *job = context;
    if (job->x != NULL && job->html != NULL)
        send_page(job);
    else if (job->x != NULL)
        send_failure(job, 502, buf_span(&job->why));
    job_free(job);
}

static void on_abort(void *context)
{
    struct page_job *job = context;
    job->x = NULL;
}

void rest_reply_page(struct exchange *x, const struct served *served, struct settings *settings,
                     const struct page_config *page)
{
    struct page_job *job = xmalloc(sizeof *job);
    *job = (struct page_job){x, settings_ref(settings), page, *served, *served->response};
    blob_ref(job->response.owner);
    job->served.response = &job->response;
    size_t size = job->response.envelope.n + span_of(page->template_text).n;
    if (!memory_has_room(2 * size)) {
        x->retry_soon = true;
        send_failure(job, 503, SPAN(MEMORY_REFUSAL));
        job_free(job);
        return;
    }
    x->on_abort = on_abort;
    x->context = job;
    work_run(size, render, on_rendered, job);
}
