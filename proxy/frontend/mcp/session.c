#include "proxy/frontend/mcp/session.h"

#include <assert.h>
#include <sodium.h>

#include "base/signed_token.h"
#include "proxy/frontend/mcp/mcp_response.h"
#include "proxy/loop/timer.h"

/* A session id carries a nonce, the revision's number, the capabilities, a newline and the client's
 * info. It is sent in a header with every request, so these claims are kept short. */
enum { NONCE_BYTES = 12, CAPABILITIES_MAX = 2048, INFO_MAX = 128, IDLE_MS = 60 * 60 * 1000 };

static void write_picked(struct buf *out, struct span object, const char *const *names, size_t max)
{
    buf_add_char(out, '{');
    for (; *names != NULL; names++) {
        struct span value = js_get(object, *names);
        if (value.n > 0 && value.n <= max) {
            js_comma(out);
            buf_printf(out, "\"%s\":", *names);
            js_parse(value, JS_STRICT, out);
        }
    }
    buf_add_char(out, '}');
}

static void write_claims(struct buf *out, enum revision revision, struct span capabilities,
                         struct span info)
{
    static const char *const essential[] = {"sampling", "elicitation", "roots", "tasks", NULL};
    randombytes_buf(buf_room(out, NONCE_BYTES), NONCE_BYTES);
    out->n += NONCE_BYTES;
    buf_add_char(out, (char)revision);
    if (js_type(capabilities) == JS_OBJECT && capabilities.n <= CAPABILITIES_MAX)
        js_parse(capabilities, JS_STRICT, out);
    else
        write_picked(out, capabilities, essential, CAPABILITIES_MAX / 4);
    buf_add_char(out, '\n');
    if (js_get(info, "name").n > 0 && js_get(info, "version").n > 0 &&
        js_get(info, "name").n + js_get(info, "version").n <= INFO_MAX)
        write_picked(out, info, (const char *[]){"name", "version", NULL}, INFO_MAX);
}

bool session_send(struct session *s, const struct rope *message)
{
    return s != NULL && s->stream != NULL && s->stream->send(s->stream, message);
}

static bool on_server_request(void *context, uint64_t request_id, struct span method,
                              struct span params)
{
    struct rope message = {0};
    response_write_server_request(&message, request_id, method, params);
    bool is_sent = session_send(context, &message);
    rope_free(&message);
    return is_sent;
}

static void on_notification(void *context, struct span method, struct span params)
{
    struct session *s = context;
    if (!client_may_hear(s->client, method, params))
        return;
    struct rope message = {0};
    rpc_write_request(&message.text, SPAN_NONE, method, params);
    session_send(s, &message);
    rope_free(&message);
}

void session_free(struct session *s)
{
    assert(s->references == 0);
    TAILQ_REMOVE(&s->mcp->by_age, s, link);
    table_remove(&s->mcp->sessions, &s->node);
    if (s->upstream != NULL)
        upstream_session_free(s->upstream);
    buf_free(&s->key);
    buf_free(&s->claims);
    free(s->id);
    free(s);
}

static bool make_room(struct mcp *mcp)
{
    uint64_t limit = mcp->core->settings->config->server.max_sessions;
    for (struct session *s = TAILQ_FIRST(&mcp->by_age), *next; s != NULL; s = next) {
        if (mcp->sessions.count < limit && loop_now_ms() - s->used_ms <= IDLE_MS)
            break;
        next = TAILQ_NEXT(s, link);
        session_free(s);
    }
    return mcp->sessions.count < limit;
}

static struct session *session_add(struct mcp *mcp, const struct client *client, struct span id,
                                   struct span identity, struct span claims)
{
    static const struct upstream_listener listener = {on_notification, on_server_request};
    if (!make_room(mcp))
        return NULL;
    struct session *s = xcalloc(1, sizeof *s);
    s->mcp = mcp;
    s->client = client;
    s->references = 1;
    s->id = span_dup(id);
    buf_add(&s->key, id);
    buf_add(&s->key, identity);
    table_add(&mcp->sessions, &s->node, buf_span(&s->key));

    buf_add(&s->claims, claims);
    s->revision = (enum revision)claims.p[NONCE_BYTES];
    struct span rest = span_after(buf_span(&s->claims), NONCE_BYTES + 1);
    s->capabilities = span_cut(&rest, '\n');
    s->info = rest.n > 0 ? rest : SPAN_NONE;
    struct caller caller = {.headers = identity,
                            .capabilities = s->capabilities,
                            .info = s->info,
                            .client_id = client != NULL ? client->id : 0};
    s->upstream = upstream_session_new(mcp->core->upstream, &caller,
                                       span_of(revision_name(s->revision)), &listener, s);
    return s;
}

/* The key is the named client's own. It ignores the forwarded headers, since a token in them may be
 * renewed during the session. */
static struct key session_key(const struct mcp *mcp, const struct client *client)
{
    return signing_key(mcp->core->cache.store, mcp->core->settings->config, "session",
                       span_of(client != NULL ? client->name : NULL));
}

struct session *session_new(struct mcp *mcp, const struct client *client, struct span identity,
                            enum revision revision, struct span capabilities, struct span info)
{
    struct buf claims = {0}, id = {0};
    struct key key = session_key(mcp, client);
    write_claims(&claims, revision, capabilities, info);
    signed_token_write(&id, &key, buf_span(&claims));
    struct session *s = session_add(mcp, client, buf_span(&id), identity, buf_span(&claims));
    buf_free(&claims);
    buf_free(&id);
    return s;
}

struct session *session_find(struct mcp *mcp, const struct client *client, struct span id,
                             struct span identity, bool *is_unknown)
{
    struct buf scratch = {0};
    if (identity.n > 0) {
        buf_add(&scratch, id);
        buf_add(&scratch, identity);
    }
    struct table_node *node = table_find(&mcp->sessions, identity.n > 0 ? buf_span(&scratch) : id);
    struct session *s = node != NULL ? CONTAINER_OF(node, struct session, node) : NULL;
    if (s != NULL) {
        *is_unknown = s->is_deleted || s->client != client || !span_is(id, s->id);
        s = *is_unknown ? NULL : session_ref(s);
    } else {
        struct key key = session_key(mcp, client);
        struct span claims = signed_token_read(&key, id, &scratch);
        *is_unknown = claims.n <= NONCE_BYTES;
        s = *is_unknown ? NULL : session_add(mcp, client, id, identity, claims);
    }
    buf_free(&scratch);
    return s;
}

struct session *session_ref(struct session *s)
{
    if (s != NULL && s->references++ == 0)
        TAILQ_REMOVE(&s->mcp->by_age, s, link);
    return s;
}

void session_unref(struct session *s)
{
    if (s == NULL || --s->references > 0)
        return;
    s->used_ms = loop_now_ms();
    TAILQ_INSERT_TAIL(&s->mcp->by_age, s, link);
    if (s->is_deleted && s->upstream != NULL) {
        upstream_session_free(s->upstream);
        s->upstream = NULL;
    }
}

/* Ends the stream that the session had before. */
static void session_set_stream(struct session *s, struct channel *stream)
{
    struct channel *before = s->stream;
    s->stream = stream;
    if ((before == NULL) != (stream == NULL))
        upstream_session_listen(s->upstream, stream != NULL);
    else if (before != stream)
        before->end(before);
}

void session_delete(struct session *s)
{
    s->is_deleted = true;
    if (s->stream != NULL)
        s->stream->end(s->stream);
}

void session_attach(struct channel *channel, struct session *session)
{
    if (channel->session != NULL && channel->session->stream == channel)
        session_set_stream(channel->session, NULL);
    session_unref(channel->session);
    channel->session = session;
    if (session != NULL && channel->end != NULL)
        session_set_stream(session, channel);
}
