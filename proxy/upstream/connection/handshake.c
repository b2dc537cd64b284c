/*
 * A child that ignores server/discover is sent initialize as well, and may then answer both. If it
 * accepts initialize, that holds for the life of the process, whatever it said to the probe.
 */
#include "proxy/upstream/connection/handshake.h"

#include <ctype.h>
#include <stdio.h>

#include "proxy/upstream/connection/dialect.h"

enum {
    SILENCE_MS = 1000, /* from a child that has read the request */
    PROBE_SHARE = 6,   /* of the patience: the part that an HTTP probe gets */

    /* Doubled after each time-out, since a first start may have to download the server. */
    PATIENCE_MS = 30 * 1000,
    PATIENCE_MAX_MS = 240 * 1000,
};

struct handshake {
    struct link *link;
    void (*done)(struct link *link, struct blob *greeting, const struct fault *fault);
    struct errand probe, initialize;
    bool sent[2];            /* by era */
    bool was_unread;         /* at the last look */
    struct blob *discovered; /* the probe's result, while initialize is outstanding */
    uint64_t started_ms, patience_ms;
    struct timer *timer;
};

static void fail(struct handshake *handshake, const struct fault *fault)
{
    handshake_stop(handshake);
    handshake->done(handshake->link, NULL, fault);
}

static void speak(struct handshake *handshake, enum era era, struct span version)
{
    struct transport *transport = handshake->link->transport;
    transport->era = era;
    snprintf(transport->version, sizeof transport->version, "%.*s", SPAN_ARG(version));
}

static void succeed(struct handshake *handshake, enum era era, struct span version,
                    struct span result)
{
    struct blob *greeting = blob_copy(result);
    speak(handshake, era, version);
    handshake_stop(handshake);
    if (era == ERA_LEGACY)
        link_notify(handshake->link, &(struct link_request){SPAN("notifications/initialized"),
                                                            .ordered = true, .repeatable = true});
    handshake->done(handshake->link, greeting, NULL);
}

static void send_opening(struct handshake *handshake, enum era era)
{
    struct link *link = handshake->link;
    struct link_request request = {SPAN("server/discover"), .speaker = link->terms.speaker,
                                   .repeatable = true};
    struct buf params = {0};
    if (era == ERA_LEGACY) {
        compose_initialize_params(&params, link->terms.version, &link->terms.speaker);
        request.method = SPAN("initialize");
        request.params = buf_span(&params);
    }
    handshake->sent[era] = true;
    speak(handshake, era, era == ERA_MODERN ? SPAN(MCP_MODERN) : SPAN_NONE);
    link_send(link, era == ERA_MODERN ? &handshake->probe : &handshake->initialize, &request);
    buf_free(&params);
}

static bool may_fall_back(const struct handshake *handshake, enum era to)
{
    return dialect_traits(handshake->link->dialect)->falls_back && !handshake->sent[to];
}

static struct fault fault_in(const struct ending *ending)
{
    if (ending->fault != NULL)
        return *ending->fault;
    if (ending->reply.kind != REPLY_ERROR)
        return fault_of(FAULT_BAD, "the upstream names no protocol revision that we speak");
    struct span error = ending->reply.text;
    struct fault fault =
        fault_of(FAULT_BAD, "the upstream refused with error %.*s %.*s",
                 SPAN_ARG(js_get(error, "code")), SPAN_ARG(js_get(error, "message")));
    fault.http_status = ending->reply.status;
    return fault;
}

/* The request of one era has failed. */
static void go_on(struct handshake *handshake, enum era other, const struct ending *ending)
{
    if (handshake->discovered != NULL) {
        succeed(handshake, ERA_MODERN, SPAN(MCP_MODERN), handshake->discovered->bytes);
    } else if (may_fall_back(handshake, other)) {
        send_opening(handshake, other);
    } else if (handshake->probe.id == 0 && handshake->initialize.id == 0) {
        struct fault fault = fault_in(ending);
        fail(handshake, &fault);
    }
}

static struct span result_in(const struct ending *ending)
{
    return ending->reply.kind == REPLY_RESULT ? ending->reply.text : SPAN_NONE;
}

static void on_probed(struct errand *errand, const struct ending *ending)
{
    struct handshake *handshake = CONTAINER_OF(errand, struct handshake, probe);
    struct span result = result_in(ending);
    bool is_modern = false;
    for (struct js_walk w = js_elements(js_get(result, "supportedVersions")); js_next(&w);)
        is_modern |= js_is(w.value, MCP_MODERN);
    if (!is_modern) {
        go_on(handshake, ERA_LEGACY, ending);
    } else if (handshake->initialize.id == 0) {
        succeed(handshake, ERA_MODERN, SPAN(MCP_MODERN), result);
    } else {
        handshake->discovered = blob_copy(result);
        timer_start(handshake->timer, SILENCE_MS);
    }
}

/* Any revision will do, since we pass on what we do not know; but it has to fit in a header. */
static struct span version_in(struct span result)
{
    struct span version = js_get(result, "protocolVersion");
    if (js_type(version) != JS_STRING)
        return SPAN_NONE;
    version = (struct span){version.p + 1, version.n - 2};
    for (size_t i = 0; i < version.n; i++)
        if (!isgraph((unsigned char)version.p[i]))
            return SPAN_NONE;
    return version;
}

static void on_initialized(struct errand *errand, const struct ending *ending)
{
    struct handshake *handshake = CONTAINER_OF(errand, struct handshake, initialize);
    struct span result = result_in(ending), version = version_in(result);
    if (version.n > 0)
        succeed(handshake, ERA_LEGACY, version, result);
    else
        go_on(handshake, ERA_MODERN, ending);
}

static uint64_t time_allowed(const struct handshake *handshake)
{
    bool is_guess = handshake->link->dialect == DIALECT_HTTP_MODERN &&
                    handshake->link->site->known[ERA_MODERN] != DIALECT_HTTP_MODERN;
    return handshake->patience_ms / (is_guess ? PROBE_SHARE : 1);
}

/* A server that is slow to start has not read the probe yet, and so has not ignored it. */
static void check_silence(struct handshake *handshake)
{
    struct transport *transport = handshake->link->transport;
    bool is_unread = transport->type->is_unread(transport);
    if (!is_unread && !handshake->was_unread)
        send_opening(handshake, ERA_LEGACY);
    handshake->was_unread = is_unread;
}

static void on_tick(void *context)
{
    struct handshake *handshake = context;
    uint64_t allowed = time_allowed(handshake);
    if (handshake->discovered != NULL) {
        succeed(handshake, ERA_MODERN, SPAN(MCP_MODERN), handshake->discovered->bytes);
    } else if (loop_now_ms() - handshake->started_ms >= allowed) {
        struct fault fault = fault_of(FAULT_SILENT, "the upstream did not answer within %u s",
                                      (unsigned)(allowed / 1000));
        handshake->patience_ms *= handshake->patience_ms < PATIENCE_MAX_MS ? 2 : 1;
        fail(handshake, &fault);
    } else {
        if (may_fall_back(handshake, ERA_LEGACY))
            check_silence(handshake);
        timer_start(handshake->timer, SILENCE_MS);
    }
}

struct handshake *handshake_new(struct link *link,
                                void (*done)(struct link *link, struct blob *greeting,
                                             const struct fault *fault))
{
    struct handshake *handshake = xmalloc(sizeof *handshake);
    *handshake = (struct handshake){
        .link = link,
        .done = done,
        .probe.on_end = on_probed,
        .initialize.on_end = on_initialized,
        .patience_ms = PATIENCE_MS,
        .timer = timer_new(on_tick, handshake),
    };
    return handshake;
}

void handshake_start(struct handshake *handshake)
{
    handshake->sent[ERA_LEGACY] = handshake->sent[ERA_MODERN] = handshake->was_unread = false;
    handshake->started_ms = loop_now_ms();
    timer_start(handshake->timer, SILENCE_MS);
    send_opening(handshake, dialect_traits(handshake->link->dialect)->first);
}

void handshake_stop(struct handshake *handshake)
{
    link_end(handshake->link, &handshake->probe);
    link_end(handshake->link, &handshake->initialize);
    timer_stop(handshake->timer);
    blob_unref(handshake->discovered);
    handshake->discovered = NULL;
}

void handshake_free(struct handshake *handshake)
{
    handshake_stop(handshake);
    timer_free(handshake->timer);
    free(handshake);
}
