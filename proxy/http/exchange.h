/*
 * An exchange is one request and its reply. The handler owns it until it calls http_reply() or
 * http_stream_end(), or until `on_abort` runs. No callback runs inside these functions.
 */
#pragma once

#include "base/rope.h"
#include "proxy/http/handler.h"

/* Whether the client is on a unix socket or a loopback address. */
bool http_peer_is_local(const struct exchange *x);

/* Adds a header to the reply. Control characters in the value become spaces. */
void http_add_header(struct exchange *x, const char *name, struct span value);

/* `type` and `body` may be NULL. The body stays the caller's, and is not sent for HEAD. */
void http_reply(struct exchange *x, int status, const char *type, const struct rope *body);
void http_reply_text(struct exchange *x, int status, const char *type, struct span body);

/* Replies 200 with a body that `write` makes, on the worker pool if `size` is large. `release` then
 * runs on the loop thread, also if the client has gone. This takes over `on_abort`. */
void http_reply_later(struct exchange *x, const char *type, size_t size,
                      void (*write)(void *context, struct buf *body),
                      void (*release)(void *context), void *context);

/* Runs `on_silence` if the client has been sent nothing for nearly ten seconds from now. It has to
 * begin a stream or reply, since relays cut connections that stay idle. */
void http_on_silence(struct exchange *x, void (*on_silence)(struct exchange *x));

/* An event stream, with comments to keep it alive. A client that reads too slowly is dropped. */
void http_stream_begin(struct exchange *x);
void http_stream_send(struct exchange *x, const char *event, const struct rope *line);
void http_stream_keep_alive(struct exchange *x);
void http_stream_end(struct exchange *x);
