#include "proxy/upstream/transport/transport_error.h"

#include <stdarg.h>
#include <stdio.h>

#include "normalize/pattern.h"

struct failure failure_of(enum failure_kind kind, const char *format, ...)
{
    struct failure failure = {.kind = kind};
    va_list args;
    va_start(args, format);
    vsnprintf(failure.text, sizeof failure.text, format, args);
    va_end(args);
    return failure;
}

struct failure *failure_copy(const struct failure *failure)
{
    return failure != NULL ? memcpy(xmalloc(sizeof *failure), failure, sizeof *failure) : NULL;
}

void failure_quote(struct failure *failure, struct span body)
{
    snprintf(failure->excerpt, sizeof failure->excerpt, "%.*s", SPAN_ARG(span_trim(body)));
}

struct failure failure_of_status(int http_status, struct span body)
{
    struct failure failure = failure_of(http_status == 503 ? FAILURE_UNAVAILABLE : FAILURE_BAD,
                                        "the upstream answered with HTTP status %d", http_status);
    failure.http_status = http_status;
    failure_quote(&failure, body);
    return failure;
}

struct failure failure_too_large(size_t max_response)
{
    return failure_of(FAILURE_BAD, "the upstream's answer is larger than max_response (%zu bytes)",
                      max_response);
}

struct failure failure_forgotten(bool ends_session)
{
    struct failure failure =
        failure_of(FAILURE_FORGOTTEN, "the upstream has forgotten the session");
    failure.ends_session = ends_session;
    return failure;
}

static int status_of(const struct failure *failure, bool has_own_credentials)
{
    int status = failure->http_status;
    /* These are about the call. Any other is about our conversation with the upstream. */
    if (status == 413 || status == 429 || status == 504 ||
        (failure->kind == FAILURE_DENIED && status != 0 && has_own_credentials))
        return status;
    bool is_away = failure->kind == FAILURE_UNREACHABLE || failure->kind == FAILURE_UNAVAILABLE ||
                   failure->kind == FAILURE_SILENT || failure->kind == FAILURE_BUSY;
    return is_away ? 503 : 502;
}

struct upstream_reply failure_reply(const struct failure *failure, bool has_own_credentials,
                                    bool with_excerpt)
{
    struct upstream_reply reply = {REPLY_FAILURE, .status = status_of(failure, has_own_credentials),
                                   .retry_after_s = failure->kind == FAILURE_BUSY};
    bool is_callers = reply.status == 401 || reply.status == 403;
    struct buf bytes = {0};
    if (is_callers)
        buf_printf(&bytes, "the upstream refused the credentials with HTTP status %d",
                   reply.status);
    else
        buf_add_string(&bytes, failure->text);
    if (failure->kind == FAILURE_BUSY) /* a model sees the message, and no header */
        buf_add_string(&bytes, "; try again in 1 s");
    if (failure->excerpt[0] != '\0' && with_excerpt)
        buf_printf(&bytes, ": %s", failure->excerpt);
    size_t length = bytes.n;
    buf_add_string(&bytes, is_callers ? failure->challenge : "");
    reply.owner = blob_take(&bytes);
    reply.text = (struct span){reply.owner->bytes.p, length};
    if (reply.owner->bytes.n > length)
        reply.challenge = span_after(reply.owner->bytes, length);
    return reply;
}

bool names_session(struct span text)
{
    static struct builtin_pattern words = {"(?i)session|not initiali[sz]ed"};
    return builtin_matches(&words, text);
}

/* The specification says 404, and older SDKs say 400 in words of their own. Any other status has
 * other causes too, so there it takes words that leave no doubt. */
bool status_reports_lost_session(int http_status, struct span body, bool was_read)
{
    static struct builtin_pattern lost = {
        "(?i)session([ _-]?id)?:?( \\S+)?( is| was| has)?( been)?[ _-]?"
        "(not[ _-]?found|unknown|expired|invalid|terminated|does not exist)|"
        "(unknown|invalid|expired|no valid|no such|not find)( mcp)?[ _-]session"};
    if (http_status == 404 || http_status == 410)
        return names_session(body) || !was_read;
    if (http_status == 400 && !was_read)
        return names_session(body);
    return http_status >= 400 && builtin_matches(&lost, body);
}
