#include "proxy/frontend/rest/page_html.h"

#include "json/json.h"

extern const struct span page_height_js, page_notice_js;

/* Outside a string, JSON has none of these characters. Without them, it can end no element, open no
 * comment and start no entity. */
static void add_inert_json(struct buf *out, struct span json)
{
    const char *plain = json.p, *end = json.p + json.n;
    for (const char *c = plain; c < end; c++) {
        if (*c == '<' || *c == '>' || *c == '&' || *c == '\'') {
            buf_add(out, span_between(plain, c));
            buf_printf(out, "\\u%04x", (unsigned)*c);
            plain = c + 1;
        }
    }
    buf_add(out, span_between(plain, end));
}

static void fill_template(struct buf *out, const char *text, struct span data)
{
    for (const char *at; (at = strstr(text, PAGE_DATA_MARKER)) != NULL;) {
        buf_add(out, span_between(text, at));
        add_inert_json(out, data);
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

void page_html_write(struct buf *out, const struct page_config *page, struct span data,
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
