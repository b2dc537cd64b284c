/* A link's life: opening in one dialect after another, loss, and opening again. */
#include "proxy/upstream/connection/connection.h"

#include <stdio.h>

#include "proxy/upstream/connection/dialect.h"
#include "proxy/upstream/connection/handshake.h"
#include "proxy/upstream/connection/pending_request.h"

enum { CHILD_BACKOFF_MAX_MS = 10 * 1000, HTTP_BACKOFF_MAX_MS = 5 * 1000 };

static void set_fault(struct link *link, const struct fault *fault)
{
    struct fault *old = link->fault;
    link->fault = fault != NULL ? memcpy(xmalloc(sizeof *fault), fault, sizeof *fault) : NULL;
    free(old);
}

static void drop_transport(struct link *link)
{
    handshake_stop(link->handshake);
    if (link->transport != NULL)
        link->transport->type->close(link->transport);
    link->transport = NULL;
    inbox_clear(&link->inbox);
}

/* Their owners may open the link again and send more, which has to be left alone. */
static void fail_errands(struct link *link, uint64_t last_id, const struct fault *fault)
{
    struct errand *errand;
    while ((errand = TAILQ_FIRST(&link->errands)) != NULL && errand->id <= last_id)
        errand_fail(errand_take(link, errand->id, false), fault);
}

/* For requests that were sent, whatever the reason was that the link went down. */
static struct fault as_loss(const struct fault *fault)
{
    return fault_of(FAULT_UNAVAILABLE, "%s", fault->text);
}

static void go_down(struct link *link, struct fault fault)
{
    uint64_t last_id = link->last_id;
    drop_transport(link);
    link->state = LINK_DOWN;
    set_fault(link, &fault);
    uint64_t max_ms = site_is_child(link->site) ? CHILD_BACKOFF_MAX_MS : HTTP_BACKOFF_MAX_MS;
    timer_start(link->retry, backoff_failed(&link->backoff, max_ms));
    link->hooks->on_down(link->context, &fault);
    fault = as_loss(&fault);
    fail_errands(link, last_id, &fault);
}

static void try_next_dialect(struct link *link)
{
    link->dialect = dialect_next(link->site, link->terms.preferred, link->tried);
    link->tried |= 1U << link->dialect;
    struct fault fault;
    link->transport = dialect_traits(link->dialect)
                          ->transport->open(link->site, link->terms.identity, &link->inbox, &fault);
    if (link->transport != NULL) {
        handshake_start(link->handshake);
    } else {
        set_fault(link, &fault);
        inbox_add_closed(&link->inbox, fault);
    }
}

static void begin_opening(struct link *link)
{
    link->state = LINK_OPENING;
    link->tried = 0;
    set_fault(link, NULL);
    timer_stop(link->retry);
}

/* Nobody can tell which dialect was meant, so the fault lists what became of each. */
static struct fault with_earlier_faults(const struct link *link, const struct fault *fault)
{
    const char *name = dialect_traits(link->dialect)->name;
    if (link->fault == NULL) {
        struct fault first = fault_of(fault->kind, "%s: %s", name, fault->text);
        first.http_status = fault->http_status;
        return first;
    }
    struct fault all = *link->fault;
    size_t used = strlen(all.text);
    snprintf(all.text + used, sizeof all.text - used, "; %s: %.200s", name, fault->text);
    return all;
}

static void on_dialect_failed(struct link *link, const struct fault *fault)
{
    if (!dialect_may_be_at_fault(link->site, fault)) {
        go_down(link, *fault);
        return;
    }
    struct fault all = site_is_child(link->site) ? *fault : with_earlier_faults(link, fault);
    if (dialect_next(link->site, link->terms.preferred, link->tried) == DIALECT_UNKNOWN) {
        go_down(link, all);
        return;
    }
    log_debug("opening with %s: %s", dialect_traits(link->dialect)->name, fault->text);
    uint64_t last_id = link->last_id;
    struct fault loss = as_loss(fault);
    set_fault(link, &all);
    drop_transport(link);
    try_next_dialect(link);
    fail_errands(link, last_id, &loss);
}

static void on_handshake(struct link *link, struct blob *greeting, const struct fault *fault)
{
    if (greeting == NULL) {
        on_dialect_failed(link, fault);
        return;
    }
    blob_unref(link->greeting);
    link->greeting = greeting;
    link->state = LINK_OPEN;
    link->openings++;
    set_fault(link, NULL);
    backoff_worked(&link->backoff);
    dialect_remember(link->site, link->terms.preferred, link->dialect, link_era(link));
    link->hooks->on_open(link->context);
}

/*
 * `rejected` hears of it once the link is opening, so that its owner can wait to send it again.
 * Other requests with streams of their own are left to end as they will: some may be running.
 */
static void renew_session(struct link *link, struct errand *rejected, const struct fault *fault)
{
    log_debug("the upstream has forgotten a session; making a new one");
    uint64_t last_lost = link_has_streams(link) ? 0 : link->last_id;
    begin_opening(link);
    if (link_has_streams(link)) {
        link->tried = 1U << link->dialect;
        handshake_start(link->handshake);
    } else {
        drop_transport(link);
        try_next_dialect(link);
    }
    errand_fail(rejected, fault);
    struct fault loss = as_loss(fault);
    fail_errands(link, last_lost, &loss);
}

static void on_request_ended(struct link *link, uint64_t id, const struct fault *fault)
{
    if (link->state == LINK_OPEN && fault->kind == FAULT_UNREACHABLE)
        link->hooks->on_contact(link->context, fault);
    struct errand *errand = errand_take(link, id, false);
    if (link->state == LINK_OPEN && fault->ends_session)
        renew_session(link, errand, fault);
    else
        errand_fail(errand, fault);
}

static void on_arrival(void *context, const struct arrival *arrival)
{
    struct link *link = context;
    switch (arrival->kind) {
    case ARRIVED_MESSAGE:
    case ARRIVED_BODY:
        if (link->state == LINK_OPEN && arrival->status < 500)
            link->hooks->on_contact(link->context, NULL);
        if (link->transport != NULL)
            errand_receive(link, arrival);
        break;
    case ARRIVED_NOISE:
        throttle_log(&link->site->noise, arrival->text->bytes, arrival->text->bytes.n);
        errand_fail_garbled(link, arrival);
        break;
    case ARRIVED_END:
        on_request_ended(link, arrival->request, arrival->fault);
        break;
    case ARRIVED_CLOSED:
        if (link->state == LINK_OPENING)
            on_dialect_failed(link, arrival->fault);
        else
            go_down(link, *arrival->fault);
        break;
    }
}

static void on_backoff_over(void *context)
{
    struct link *link = context;
    link->state = LINK_IDLE;
    if (link->kept)
        link_open(link);
}

void link_init(struct link *link, struct site *site, const struct link_terms *terms,
               const struct link_hooks *hooks, void *context)
{
    *link = (struct link){.site = site, .terms = *terms, .hooks = hooks, .context = context};
    TAILQ_INIT(&link->errands);
    inbox_init(&link->inbox, on_arrival, link);
    link->handshake = handshake_new(link, on_handshake);
    link->retry = timer_new(on_backoff_over, link);
}

void link_open(struct link *link)
{
    if (link->state == LINK_IDLE || (link->state == LINK_DOWN && !site_is_child(link->site))) {
        begin_opening(link);
        try_next_dialect(link);
    }
}

void link_keep(struct link *link, bool kept)
{
    link->kept = kept;
    if (kept && link->state == LINK_IDLE)
        link_open(link);
}

void link_reset(struct link *link, const struct fault *fault)
{
    if (link->state == LINK_OPEN)
        go_down(link, *fault);
}

void link_close(struct link *link)
{
    drop_transport(link);
    while (!TAILQ_EMPTY(&link->errands))
        link_end(link, TAILQ_FIRST(&link->errands));
    timer_stop(link->retry);
    link->state = LINK_CLOSED;
}

void link_free(struct link *link)
{
    link_close(link);
    handshake_free(link->handshake);
    inbox_free(&link->inbox);
    timer_free(link->retry);
    table_free(&link->ids);
    blob_unref(link->greeting);
    free(link->fault);
}
