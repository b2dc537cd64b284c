#include "proxy/upstream/transport/inbox.h"

#include "base/log.h"
#include "base/memory.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

/* Lines that hold other text beside a message */

enum { TRAILING_MAX = 16 };

/* A server may log what it receives, so only the methods that no client sends are believed. */
static bool is_servers_message(struct span value)
{
    static const char *const methods[] = {
        "\"sampling/",
        "\"elicitation/",
        "\"roots/list\"",
        "\"notifications/progress\"",
        "\"notifications/message\"",
        "\"notifications/tools/",
        "\"notifications/prompts/",
        "\"notifications/resources/",
        "\"notifications/tasks/",
        "\"notifications/subscriptions/",
    };
    struct rpc_message message = rpc_read(value);
    for (size_t i = 0; message.kind != RPC_INVALID && i < COUNT(methods); i++)
        if (span_starts(message.method, methods[i]))
            return true;
    return message.kind == RPC_RESPONSE;
}

static bool is_escaped(struct span text, size_t at)
{
    size_t start = at;
    while (start > 0 && text.p[start - 1] == '\\')
        start--;
    return (at - start) % 2 == 1;
}

/* The object that ends the text, or absent. It is found from the back, because what precedes it may
 * hold any braces and quotation marks. */
static struct span last_object(struct span text)
{
    size_t depth = 0;
    bool in_string = false;
    for (size_t at = span_ends(text, "}") ? text.n : 0; at-- > 0;) {
        char c = text.p[at];
        if (c == '"' && !is_escaped(text, at))
            in_string = !in_string;
        else if (!in_string && c == '}')
            depth++;
        else if (!in_string && c == '{' && --depth == 0)
            return js_parse(span_after(text, at), JS_LENIENT | JS_ANY_DEPTH, NULL).value;
    }
    return SPAN_NONE;
}

static void add_message(struct buf *batch, struct span message)
{
    buf_add_char(batch, batch->n == 0 ? '[' : ',');
    js_parse(message, JS_LENIENT | JS_ANY_DEPTH, batch);
}

struct span extract_messages(struct span line, struct buf *batch)
{
    struct span rest = span_trim(line), found, trailing[TRAILING_MAX];
    while (is_servers_message(found = js_scan(rest, JS_LENIENT | JS_ANY_DEPTH, NULL).value)) {
        add_message(batch, found);
        rest = span_trim(span_after(rest, found.n));
    }
    size_t count = 0;
    while (count < TRAILING_MAX && is_servers_message(found = last_object(rest))) {
        trailing[count++] = found;
        rest = span_trim(span_between(rest.p, found.p));
    }
    while (count > 0)
        add_message(batch, trailing[--count]);
    if (batch->n > 0)
        buf_add_char(batch, ']');
    return rest;
}

/* The inbox */

struct inbox_item {
    TAILQ_ENTRY(inbox_item) entry;
    struct inbox *inbox; /* NULL if it was cleared away while in the pool */
    bool parsing;
    struct buf raw;
    struct arrival arrival;
    struct blob *extracted; /* a batch of the messages that shared a line with the noise; or NULL */
};

static void item_free(struct inbox_item *item)
{
    blob_unref(item->arrival.text);
    blob_unref(item->extracted);
    free(item->arrival.failure);
    free(item);
}

static void read_message(struct arrival *arrival, struct span value)
{
    arrival->message = rpc_read(value);
    arrival->kind = arrival->message.kind == RPC_INVALID ? ARRIVED_NOISE : ARRIVED_MESSAGE;
    arrival->needs_input = js_is(js_get(arrival->message.result, "resultType"), "input_required");
}

/* A child that prints without a newline runs its text into the next message. */
static void split_mixed_line(struct inbox_item *item)
{
    struct buf batch = {0};
    struct blob *line = item->arrival.text;
    struct span noise = extract_messages(line->bytes, &batch);
    if (batch.n == 0)
        return;
    item->extracted = blob_take(&batch);
    item->arrival.text = blob_copy(noise);
    blob_unref(line);
}

static void parse(void *context)
{
    struct inbox_item *item = context;
    struct span raw = span_skip_bom(buf_span(&item->raw));
    struct buf compact = {0};
    buf_room(&compact, raw.n);
    struct js_scan scan = js_parse(raw, JS_LENIENT | JS_ANY_DEPTH, &compact);
    bool is_json = scan.error == JS_OK;
    size_t size = compact.n;
    /* The common SDKs send compact JSON, so this second copy is seldom needed. */
    if (is_json && !span_equal(scan.value, buf_span(&compact)))
        buf_add(&compact, js_get(scan.value, "result"));
    memory_release(item->raw.n); /* the blob counts from here on */
    item->arrival.text = blob_take(is_json ? &compact : &item->raw);
    buf_free(is_json ? &item->raw : &compact);
    if (is_json) {
        struct span text = item->arrival.text->bytes;
        read_message(&item->arrival, (struct span){text.p, size});
        item->arrival.as_sent = text.n > size ? span_after(text, size) : SPAN_NONE;
    } else if (item->arrival.status == 0) {
        split_mixed_line(item);
    }
}

static void on_parsed(void *context)
{
    struct inbox_item *item = context;
    item->parsing = false;
    if (item->inbox != NULL)
        timer_start(item->inbox->timer, 0);
    else
        item_free(item);
}

/* Revision 2025-03-26 lets a server send several messages in one array. */
static bool is_batch(const struct arrival *arrival)
{
    struct span text = blob_span(arrival->text);
    return arrival->kind == ARRIVED_NOISE && span_starts(text, "[{\"") &&
           js_parse(text, JS_ANY_DEPTH, NULL).error == JS_OK;
}

static void deliver_batch(struct inbox *inbox, struct arrival arrival)
{
    for (struct js_walk w = js_elements(arrival.text->bytes); js_next(&w);) {
        read_message(&arrival, w.value);
        inbox->deliver(inbox->context, &arrival);
    }
}

static void deliver_item(struct inbox *inbox, const struct inbox_item *item)
{
    if (item->extracted != NULL) {
        if (item->arrival.text->bytes.n > 0)
            inbox->deliver(inbox->context, &item->arrival);
        deliver_batch(inbox, (struct arrival){.text = item->extracted, .is_extracted = true});
    } else if (is_batch(&item->arrival)) {
        deliver_batch(inbox, item->arrival);
    } else {
        inbox->deliver(inbox->context, &item->arrival);
    }
}

static void deliver_all(void *context)
{
    struct inbox *inbox = context;
    struct inbox_item *item;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
    while ((item = TAILQ_FIRST(&inbox->items)) != NULL && !item->parsing) {
        TAILQ_REMOVE(&inbox->items, item, entry);
        deliver_item(inbox, item);
        item_free(item);
    }
}

void inbox_init(struct inbox *inbox, void (*deliver)(void *context, const struct arrival *arrival),
                void *context)
{
    *inbox = (struct inbox){deliver, context, .timer = timer_new(deliver_all, inbox)};
    TAILQ_INIT(&inbox->items);
}

static struct inbox_item *add(struct inbox *inbox, struct arrival arrival)
{
    struct inbox_item *item = xmalloc(sizeof *item);
    *item = (struct inbox_item){.inbox = inbox, .arrival = arrival};
    TAILQ_INSERT_TAIL(&inbox->items, item, entry);
    timer_start(inbox->timer, 0);
    return item;
}

void inbox_add_text(struct inbox *inbox, uint64_t request, int status, struct buf *text)
{
    if (span_trim(buf_span(text)).n == 0) {
        buf_free(text);
        return;
    }
    struct inbox_item *item =
        add(inbox, (struct arrival){ARRIVED_NOISE, request, .status = status});
    item->parsing = true;
    item->raw = *text;
    *text = (struct buf){0};
    memory_charge(item->raw.n); /* many large answers can wait for the pool at once */
    work_run(item->raw.n, parse, on_parsed, item);
}

void inbox_add_body(struct inbox *inbox, uint64_t request, int status, struct buf *body)
{
    add(inbox, (struct arrival){ARRIVED_BODY, request, blob_take(body), .status = status});
}

void inbox_add_end(struct inbox *inbox, uint64_t request, struct failure failure)
{
    add(inbox, (struct arrival){ARRIVED_END, request, .failure = failure_copy(&failure)});
}

void inbox_add_closed(struct inbox *inbox, struct failure failure)
{
    add(inbox, (struct arrival){ARRIVED_CLOSED, .failure = failure_copy(&failure)});
}

void inbox_add_notification(struct inbox *inbox, uint64_t request, const char *method)
{
    struct buf text = {0};
    rpc_write_request(&text, SPAN_NONE, span_of(method), SPAN_NONE);
    inbox_add_text(inbox, request, 0, &text);
}

void inbox_add_too_long(struct inbox *inbox, struct span id, size_t limit)
{
    log_warning("dropped a message from the upstream that is over max_response (%zu bytes)", limit);
    if (issued_id(id) != 0)
        inbox_add_end(inbox, issued_id(id), failure_too_large(limit));
}

void inbox_clear(struct inbox *inbox)
{
    for (struct inbox_item *item = TAILQ_FIRST(&inbox->items), *next; item; item = next) {
        next = TAILQ_NEXT(item, entry);
        item->inbox = NULL;
        if (!item->parsing)
            item_free(item);
    }
    TAILQ_INIT(&inbox->items);
}

void inbox_free(struct inbox *inbox)
{
    inbox_clear(inbox);
    timer_free(inbox->timer);
}
