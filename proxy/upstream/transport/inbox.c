#include "proxy/upstream/transport/inbox.h"

#include "base/log.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

struct parcel {
    TAILQ_ENTRY(parcel) entry;
    struct inbox *inbox; /* NULL if it was cleared away while in the pool */
    bool parsing;
    struct buf raw;
    struct arrival arrival;
};

static void parcel_free(struct parcel *parcel)
{
    blob_unref(parcel->arrival.text);
    free(parcel->arrival.fault);
    free(parcel);
}

static void read_message(struct arrival *arrival, struct span value)
{
    arrival->message = rpc_read(value);
    arrival->kind = arrival->message.kind == RPC_INVALID ? ARRIVED_NOISE : ARRIVED_MESSAGE;
    arrival->needs_input = js_is(js_get(arrival->message.result, "resultType"), "input_required");
}

static void parse(void *context)
{
    struct parcel *parcel = context;
    struct span raw = span_skip_bom(buf_span(&parcel->raw));
    struct buf compact = {0};
    buf_room(&compact, raw.n);
    bool is_json = js_parse(raw, JS_LENIENT | JS_ANY_DEPTH, &compact).error == JS_OK;
    parcel->arrival.text = blob_take(is_json ? &compact : &parcel->raw);
    buf_free(is_json ? &parcel->raw : &compact);
    if (is_json)
        read_message(&parcel->arrival, parcel->arrival.text->bytes);
}

static void on_parsed(void *context)
{
    struct parcel *parcel = context;
    parcel->parsing = false;
    if (parcel->inbox != NULL)
        timer_start(parcel->inbox->timer, 0);
    else
        parcel_free(parcel);
}

/* Revision 2025-03-26 lets a server send several messages in one array. */
static bool deliver_batch(struct inbox *inbox, struct arrival arrival)
{
    struct span text = blob_span(arrival.text);
    if (arrival.kind != ARRIVED_NOISE || !span_starts(text, "[{\"") ||
        js_parse(text, JS_ANY_DEPTH, NULL).error != JS_OK)
        return false;
    for (struct js_walk w = js_elements(text); js_next(&w);) {
        read_message(&arrival, w.value);
        inbox->deliver(inbox->context, &arrival);
    }
    return true;
}

static void deliver_all(void *context)
{
    struct inbox *inbox = context;
    struct parcel *parcel;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
    while ((parcel = TAILQ_FIRST(&inbox->parcels)) != NULL && !parcel->parsing) {
        TAILQ_REMOVE(&inbox->parcels, parcel, entry);
        if (!deliver_batch(inbox, parcel->arrival))
            inbox->deliver(inbox->context, &parcel->arrival);
        parcel_free(parcel);
    }
}

void inbox_init(struct inbox *inbox, void (*deliver)(void *context, const struct arrival *arrival),
                void *context)
{
    *inbox = (struct inbox){deliver, context, .timer = timer_new(deliver_all, inbox)};
    TAILQ_INIT(&inbox->parcels);
}

static struct parcel *add(struct inbox *inbox, struct arrival arrival)
{
    struct parcel *parcel = xmalloc(sizeof *parcel);
    *parcel = (struct parcel){.inbox = inbox, .arrival = arrival};
    TAILQ_INSERT_TAIL(&inbox->parcels, parcel, entry);
    timer_start(inbox->timer, 0);
    return parcel;
}

void inbox_add_text(struct inbox *inbox, uint64_t request, int status, struct buf *text)
{
    if (span_trim(buf_span(text)).n == 0) {
        buf_free(text);
        return;
    }
    struct parcel *parcel = add(inbox, (struct arrival){ARRIVED_NOISE, request, .status = status});
    parcel->parsing = true;
    parcel->raw = *text;
    *text = (struct buf){0};
    work_run(parcel->raw.n, parse, on_parsed, parcel);
}

void inbox_add_body(struct inbox *inbox, uint64_t request, int status, struct buf *body)
{
    add(inbox, (struct arrival){ARRIVED_BODY, request, blob_take(body), .status = status});
}

static struct fault *fault_copy(const struct fault *fault)
{
    return memcpy(xmalloc(sizeof *fault), fault, sizeof *fault);
}

void inbox_add_end(struct inbox *inbox, uint64_t request, struct fault fault)
{
    add(inbox, (struct arrival){ARRIVED_END, request, .fault = fault_copy(&fault)});
}

void inbox_add_closed(struct inbox *inbox, struct fault fault)
{
    add(inbox, (struct arrival){ARRIVED_CLOSED, .fault = fault_copy(&fault)});
}

void inbox_add_acknowledgment(struct inbox *inbox, uint64_t request)
{
    struct buf text = {0};
    rpc_write_request(&text, SPAN_NONE, SPAN("\"notifications/subscriptions/acknowledged\""),
                      SPAN_NONE);
    inbox_add_text(inbox, request, 0, &text);
}

void inbox_add_too_long(struct inbox *inbox, struct span id, size_t limit)
{
    log_warning("dropped a message from the upstream that is over max_response (%zu bytes)", limit);
    if (minted_number(id) != 0)
        inbox_add_end(inbox, minted_number(id), fault_too_large(limit));
}

void inbox_clear(struct inbox *inbox)
{
    for (struct parcel *parcel = TAILQ_FIRST(&inbox->parcels), *next; parcel; parcel = next) {
        next = TAILQ_NEXT(parcel, entry);
        parcel->inbox = NULL;
        if (!parcel->parsing)
            parcel_free(parcel);
    }
    TAILQ_INIT(&inbox->parcels);
}

void inbox_free(struct inbox *inbox)
{
    inbox_clear(inbox);
    timer_free(inbox->timer);
}

uint64_t minted_number(struct span json)
{
    if (js_type(json) == JS_STRING)
        json = js_parse((struct span){json.p + 1, json.n - 2}, JS_STRICT, NULL).value;
    int64_t number;
    return js_to_int(json, &number) && number > 0 ? (uint64_t)number : 0;
}
