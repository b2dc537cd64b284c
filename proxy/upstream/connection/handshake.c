/*
 * A child that ignores server/discover is sent initialize as well, and may then answer both. If it
 * accepts initialize, that holds for the life of the process, whatever it said to the probe.
 */
#include "proxy/upstream/connection/handshake.h"

#include <ctype.h>
#include <stdio.h>

#include "proxy/loop/timer.h"
#include "proxy/upstream/connection/dialect.h"

enum {
    SILENCE_MS = 1000, /* from a child that has read the request */
    PROBE_SHARE = 6,   /* a guess gets this fraction of the timeout */

    /* Doubled after each time-out, since a first start may have to download the server. */
    TIMEOUT_MS = 30 * 1000,
    TIMEOUT_MAX_MS = 240 * 1000,
};

static void fail(struct handshake *handshake, const struct failure *failure)
{
    handshake_stop(handshake);
    handshake->done(handshake->rpc, NULL, failure);
}

static void set_era(struct handshake *handshake, enum era era, struct span version)
{
    struct transport *transport = handshake->rpc->transport;
    transport->era = era;
    snprintf(transport->version, sizeof transport->version, "%.*s", SPAN_ARG(version));
}

static void succeed(struct handshake *handshake, enum era era, struct span version,
                    struct span result)
{
    struct blob *description = blob_copy(result);
    set_era(handshake, era, version);
    handshake_stop(handshake);
    if (era == ERA_LEGACY)
        rpc_client_notify(handshake->rpc, &(struct outgoing){SPAN("notifications/initialized"),
                                                             .ordered = true, .repeatable = true});
    handshake->done(handshake->rpc, description, NULL);
}

static void send_opening(struct handshake *handshake, enum era era)
{
    struct outgoing request = {SPAN("server/discover"), .client = handshake->params->client,
                               .repeatable = true};
    struct buf params = {0};
    if (era == ERA_LEGACY) {
        rpc_client_write_hello(&params, handshake->version, &handshake->params->client);
        request.method = SPAN("initialize");
        request.params = buf_span(&params);
    }
    handshake->sent[era] = true;
    set_era(handshake, era, era == ERA_MODERN ? SPAN(MCP_MODERN) : SPAN_NONE);
    rpc_client_send(handshake->rpc, era == ERA_MODERN ? &handshake->probe : &handshake->initialize,
                    &request);
    buf_free(&params);
}

static bool may_fall_back(const struct handshake *handshake, enum era to)
{
    return dialects[handshake->dialect].falls_back && !handshake->sent[to];
}

static struct failure failure_in(const struct completion *completion)
{
    if (completion->failure != NULL)
        return *completion->failure;
    if (completion->reply.kind != REPLY_ERROR)
        return failure_of(FAILURE_BAD, "the upstream names no protocol revision that we speak");
    struct span error = completion->reply.text;
    struct failure failure =
        failure_of(FAILURE_BAD, "the upstream refused with error %.*s %.*s",
                   SPAN_ARG(js_get(error, "code")), SPAN_ARG(js_get(error, "message")));
    failure.http_status = completion->reply.status;
    return failure;
}

/* The request of one era has failed. */
static void on_era_failed(struct handshake *handshake, enum era other,
                          const struct completion *completion)
{
    if (handshake->discovered != NULL) {
        succeed(handshake, ERA_MODERN, SPAN(MCP_MODERN), handshake->discovered->bytes);
    } else if (may_fall_back(handshake, other)) {
        send_opening(handshake, other);
    } else if (handshake->probe.id == 0 && handshake->initialize.id == 0) {
        struct failure failure = failure_in(completion);
        fail(handshake, &failure);
    }
}

static struct span result_in(const struct completion *completion)
{
    return completion->reply.kind == REPLY_RESULT ? completion->reply.text : SPAN_NONE;
}

static bool lists_modern(struct span versions)
{
    for (struct js_walk w = js_elements(versions); js_next(&w);)
        if (js_is(w.value, MCP_MODERN))
            return true;
    return false;
}

/* The specification has a client try again with a version that such an error offers. */
static bool offers_modern(const struct completion *completion)
{
    struct span error = completion->reply.text;
    return completion->reply.kind == REPLY_ERROR &&
           rpc_error_code(error) == RPC_UNSUPPORTED_VERSION &&
           lists_modern(js_get(js_get(error, "data"), "supported"));
}

static void on_probed(struct pending_request *pending, const struct completion *completion)
{
    struct handshake *handshake = CONTAINER_OF(pending, struct handshake, probe);
    struct span result = result_in(completion);
    if (offers_modern(completion) && !handshake->has_probed_again &&
        handshake->initialize.id == 0) {
        handshake->has_probed_again = true;
        send_opening(handshake, ERA_MODERN);
    } else if (!lists_modern(js_get(result, "supportedVersions"))) {
        on_era_failed(handshake, ERA_LEGACY, completion);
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

/* A server should answer with a revision of its own choice, but some refuse and list those that
 * they support. Chooses the newest of them that has not been asked for. */
static bool choose_listed_version(struct handshake *handshake, const struct completion *completion)
{
    static const char *const legacy_versions[] = {MCP_LEGACY, "2025-06-18", "2025-03-26",
                                                  "2024-11-05"};
    struct span words = completion->failure != NULL ? span_of(completion->failure->excerpt)
                                                    : completion->reply.text;
    for (size_t i = 0; i < COUNT(legacy_versions); i++)
        if (span_is(handshake->version, legacy_versions[i]))
            handshake->versions_asked |= 1U << i;
    for (size_t i = 0; i < COUNT(legacy_versions); i++) {
        if ((handshake->versions_asked & 1U << i) == 0 &&
            span_contains(words, legacy_versions[i])) {
            handshake->version = span_of(legacy_versions[i]);
            return true;
        }
    }
    return false;
}

static void on_initialized(struct pending_request *pending, const struct completion *completion)
{
    struct handshake *handshake = CONTAINER_OF(pending, struct handshake, initialize);
    struct span result = result_in(completion), version = version_in(result);
    if (version.n > 0)
        succeed(handshake, ERA_LEGACY, version, result);
    else if (handshake->discovered == NULL && choose_listed_version(handshake, completion))
        send_opening(handshake, ERA_LEGACY);
    else
        on_era_failed(handshake, ERA_MODERN, completion);
}

/* A server that is slow to start has not read the probe yet, and so has not ignored it. */
static void check_silence(struct handshake *handshake)
{
    struct transport *transport = handshake->rpc->transport;
    bool is_unread = transport->type->is_unread(transport);
    if (!is_unread && !handshake->was_unread)
        send_opening(handshake, ERA_LEGACY);
    handshake->was_unread = is_unread;
}

static void on_tick(void *context)
{
    struct handshake *handshake = context;
    uint64_t allowed = handshake->timeout_ms / (handshake->is_guess ? PROBE_SHARE : 1);
    if (handshake->discovered != NULL) {
        succeed(handshake, ERA_MODERN, SPAN(MCP_MODERN), handshake->discovered->bytes);
    } else if (loop_now_ms() - handshake->started_ms >= allowed) {
        struct failure failure = failure_of(
            FAILURE_SILENT, "the upstream did not answer within %u s", (unsigned)(allowed / 1000));
        handshake->timeout_ms *= handshake->timeout_ms < TIMEOUT_MAX_MS ? 2 : 1;
        fail(handshake, &failure);
    } else {
        if (may_fall_back(handshake, ERA_LEGACY))
            check_silence(handshake);
        timer_start(handshake->timer, SILENCE_MS);
    }
}

void handshake_init(struct handshake *handshake, struct rpc_client *rpc,
                    const struct handshake_params *params, handshake_done *done)
{
    *handshake = (struct handshake){rpc,
                                    params,
                                    done,
                                    .probe.on_end = on_probed,
                                    .initialize.on_end = on_initialized,
                                    .timeout_ms = TIMEOUT_MS};
    handshake->timer = timer_new(on_tick, handshake);
}

void handshake_start(struct handshake *handshake, enum dialect dialect, bool is_guess)
{
    handshake->dialect = dialect;
    handshake->is_guess = is_guess;
    handshake->sent[ERA_LEGACY] = handshake->sent[ERA_MODERN] = handshake->was_unread = false;
    handshake->has_probed_again = false;
    handshake->version =
        handshake->params->version.n > 0 ? handshake->params->version : SPAN(MCP_LEGACY);
    handshake->versions_asked = 0;
    handshake->started_ms = loop_now_ms();
    timer_start(handshake->timer, SILENCE_MS);
    send_opening(handshake, dialects[handshake->dialect].first);
}

void handshake_stop(struct handshake *handshake)
{
    rpc_client_end(handshake->rpc, &handshake->probe);
    rpc_client_end(handshake->rpc, &handshake->initialize);
    timer_stop(handshake->timer);
    blob_unref(handshake->discovered);
    handshake->discovered = NULL;
}
