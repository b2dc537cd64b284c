/*
 * Takes out of lists what a caller must not get. To make every paged list end, for our own walks
 * and for those of clients, it remembers which page led to each recent cursor, and so sees when an
 * upstream goes round in a circle.
 */
#include "proxy/rpc/mcp_headers.h"
#include "proxy/upstream/call/features.h"

enum {
    REMEMBERED = 1024,
    PAGES_MAX = 10000,

    /* Pages in a row with nothing new. A filter may leave many empty; a repeat is harder to
       explain. */
    FRUITLESS_MAX = 100,
    REPEATS_MAX = 3,

    WARN_EVERY_MS = 60 * 1000,
};

struct page {
    struct key cursor, next_cursor; /* each hashed with the list and the caller */
    struct key items;
    unsigned number, fruitless;
    struct table_node node; /* by next_cursor */
};

struct paging {
    struct table by_cursor;
    struct page pages[REMEMBERED]; /* a ring */
    size_t next;
    uint64_t quiet_until_ms;
};

/* The member that holds the items, or NULL if the method is no paged list. */
static const char *items_member(struct span method)
{
    static const char *const lists[][2] = {
        {"tools/list", "tools"},         {"prompts/list", "prompts"},
        {"resources/list", "resources"}, {"resources/templates/list", "resourceTemplates"},
        {"tasks/list", "tasks"},
    };
    for (size_t i = 0; i < COUNT(lists); i++)
        if (span_is(method, lists[i][0]))
            return lists[i][1];
    return NULL;
}

/* A client may spell the cursor with other escapes than the upstream did. */
static struct key cursor_key(const struct upstream_call *call, struct span cursor)
{
    struct buf spelled = {0};
    if (js_type(cursor) == JS_STRING)
        js_respell(&spelled, cursor);
    struct key key =
        KEY_OF(call->method, call->caller.headers, call->caller.capabilities, buf_span(&spelled));
    buf_free(&spelled);
    return key;
}

static bool is_same(const struct key *a, const struct key *b)
{
    return span_equal(key_span(a), key_span(b));
}

static struct page *page_before(const struct paging *paging, const struct key *cursor)
{
    struct table_node *node = table_find(&paging->by_cursor, key_span(cursor));
    return node != NULL ? CONTAINER_OF(node, struct page, node) : NULL;
}

static void forget(struct paging *paging, struct page *page)
{
    if (page->number > 0)
        table_remove(&paging->by_cursor, &page->node);
    page->number = 0;
}

/* Each walk overwrites what earlier ones left, so the way back from a page is that of its walk. */
static void remember(struct paging *paging, const struct page *page)
{

    struct page *slot = page_before(paging, &page->next_cursor);
    if (slot == NULL)
        slot = &paging->pages[paging->next++ % REMEMBERED];
    forget(paging, slot);
    *slot = *page;
    table_add(&paging->by_cursor, &slot->node, key_span(&slot->next_cursor));
}

struct repeats {
    bool cursor, items;
};

static struct repeats find_repeats(const struct paging *paging, const struct page *page)
{
    struct repeats repeats = {.cursor = is_same(&page->cursor, &page->next_cursor)};
    const struct page *earlier = page;
    for (size_t i = 0; i < REMEMBERED && (earlier = page_before(paging, &earlier->cursor)) != NULL;
         i++) {
        repeats.cursor |= is_same(&earlier->cursor, &page->next_cursor);
        repeats.items |= is_same(&earlier->items, &page->items);
    }
    return repeats;
}

static const char *why_end(const struct page *page, struct repeats repeats)
{
    if (repeats.cursor)
        return "repeats a nextCursor";
    if (page->fruitless >= (repeats.items ? REPEATS_MAX : FRUITLESS_MAX))
        return "gives one nextCursor after another, but nothing new";
    return page->number >= PAGES_MAX ? "has a nextCursor even after 10,000 pages" : NULL;
}

static void warn(struct paging *paging, struct span method, const char *why)
{
    if (loop_now_ms() < paging->quiet_until_ms)
        return;
    paging->quiet_until_ms = loop_now_ms() + WARN_EVERY_MS;
    log_warning("the upstream's %.*s %s, so the list ends with what came until then",
                SPAN_ARG(method), why);
}

/* If the result is a page which repeats an earlier one, or whose cursor leads back, writes it to
 * `out` without what repeats, and returns true. */
static bool correct_page(const struct upstream_call *call, struct span result, struct buf *out)
{
    const char *member = items_member(call->method);
    struct span next = member != NULL ? js_get(result, "nextCursor") : SPAN_NONE;
    if (js_type(next) != JS_STRING)
        return false;
    if (call->set->paging == NULL)
        call->set->paging = xcalloc(1, sizeof(struct paging));
    struct paging *paging = call->set->paging;
    struct span items = js_get(result, member);
    struct page page = {cursor_key(call, js_get(call->params, "cursor")), cursor_key(call, next),
                        KEY_OF(items), .number = 1};
    struct repeats repeats = find_repeats(paging, &page);
    const struct page *before = page_before(paging, &page.cursor);
    if (before != NULL) {
        page.number = before->number + 1;
        page.fruitless = repeats.items || js_is_empty(items) ? before->fruitless + 1 : 0;
    }
    const char *why = why_end(&page, repeats);
    if (why != NULL)
        warn(paging, call->method, why);
    else
        remember(paging, &page);
    if (why == NULL && !repeats.items)
        return false;
    buf_add_char(out, '{');
    js_add_member(out, member, repeats.items ? SPAN("[]") : items);
    js_add_members(out, result, (const char *[]){member, why != NULL ? "nextCursor" : NULL, NULL});
    buf_add_char(out, '}');
    return true;
}

void paging_free(struct paging *paging)
{
    if (paging == NULL)
        return;
    for (size_t i = 0; i < REMEMBERED; i++)
        forget(paging, &paging->pages[i]);
    table_free(&paging->by_cursor);
    free(paging);
}

/* 2026-07-28 has a client over HTTP leave out each tool whose headers it could not send. */
static bool drop_invalid_tools(struct upstream_context *upstream, struct span result,
                               struct buf *out)
{
    if (!span_contains(result, "x-mcp-header"))
        return false;
    buf_add_string(out, "{\"tools\":[");
    for (struct js_walk w = js_elements(js_get(result, "tools")); js_next(&w);) {
        const char *flaw = mcp_header_schema_flaw(js_get(w.value, "inputSchema"));
        if (flaw == NULL) {
            js_comma(out);
            buf_add(out, w.value);
        } else {
            char *line = xformat("%.*s has an x-mcp-header that %s",
                                 SPAN_ARG(js_get(w.value, "name")), flaw);
            throttle_log(&upstream->invalid_tools, span_of(line), strlen(line));
            free(line);
        }
    }
    buf_add_char(out, ']');
    js_add_members(out, result, (const char *[]){"tools", NULL});
    buf_add_char(out, '}');
    return true;
}

static void on_completion(struct upstream_call *call, const struct completion *completion)
{
    struct connection *conn = call->backend->conn;
    struct buf page = {0}, tools = {0};
    if (completion->reply.kind != REPLY_RESULT)
        return;
    if (correct_page(call, call->reply.text, &page))
        upstream_call_rewrite(call, &page);
    if (span_is(call->method, "tools/list") && conn->dialect == DIALECT_HTTP_MODERN &&
        drop_invalid_tools(conn->upstream, call->reply.text, &tools))
        upstream_call_rewrite(call, &tools);
}

const struct call_feature result_filter_feature = {.on_completion = on_completion};
