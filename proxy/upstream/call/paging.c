#include "proxy/upstream/call/paging.h"

#include "base/key.h"
#include "base/log.h"
#include "proxy/loop/timer.h"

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
static struct key cursor_key(const struct upstream_request *request, struct span cursor)
{
    struct buf spelled = {0};
    if (js_type(cursor) == JS_STRING)
        js_respell(&spelled, cursor);
    struct key key = KEY_OF(request->method, request->caller->headers,
                            request->caller->capabilities, buf_span(&spelled));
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
    if (paging->pages == NULL)
        paging->pages = xcalloc(REMEMBERED, sizeof *paging->pages);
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

bool paging_correct(struct paging *paging, const struct upstream_request *request,
                    struct span result, struct buf *out)
{
    const char *member = items_member(request->method);
    struct span next = member != NULL ? js_get(result, "nextCursor") : SPAN_NONE;
    if (js_type(next) != JS_STRING)
        return false;
    struct span items = js_get(result, member);
    struct page page = {cursor_key(request, js_get(request->params, "cursor")),
                        cursor_key(request, next), KEY_OF(items), .number = 1};
    struct repeats repeats = find_repeats(paging, &page);
    const struct page *before = page_before(paging, &page.cursor);
    if (before != NULL) {
        page.number = before->number + 1;
        page.fruitless = repeats.items || js_is_empty(items) ? before->fruitless + 1 : 0;
    }
    const char *why = why_end(&page, repeats);
    if (why != NULL)
        warn(paging, request->method, why);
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
    for (size_t i = 0; paging->pages != NULL && i < REMEMBERED; i++)
        forget(paging, &paging->pages[i]);
    table_free(&paging->by_cursor);
    free(paging->pages);
}
