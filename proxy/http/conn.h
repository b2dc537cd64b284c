/* A connection, which serves one exchange at a time. Private to this folder. */
#pragma once

#include <sys/queue.h>

#include "proxy/http/handler.h"
#include "proxy/http/tls.h"
#include "proxy/loop/output.h"

enum { CONN_LINGER_MS = 5000, CONN_PROBE_MS = 50 };

union socket {
    uv_handle_t handle;
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
};

enum conn_state {
    CONN_HANDSHAKING, /* TLS is not established yet */
    CONN_IDLE,        /* between requests */
    CONN_READING,     /* part of a request has come */
    CONN_SERVING,     /* the handler has the exchange */
    CONN_LINGERING,   /* sending the last reply; input is read and dropped, to avoid a TCP reset */
    CONN_CLOSING,
};

struct conn {
    union socket socket;
    struct output output;
    struct tls *tls; /* owned; NULL for plain text, and until the first byte */
    struct http_server *server;
    enum conn_state state;
    struct exchange *exchange; /* owned; while reading or serving, and until on_abort has run */
    struct buf input;          /* pipelined requests that have not been parsed yet */
    size_t charged;            /* to max_memory, for `input` and the request */
    bool is_admitted, has_eof, is_surplus, is_consuming, is_resumable;
    uint64_t deadline_ms;            /* of the state; while streaming, of the next keep-alive */
    uint64_t flushed, flushed_at_ms; /* bytes that the client has read, and when that last grew */
    uv_shutdown_t shutdown;
    TAILQ_ENTRY(conn) link, resumable_link;
};

#define OUTBOX_SLOTS 32
#define OUTBOX_REPLY_MAX (16 << 10)

/*
 * The outbox holds the small replies that one turn of the loop produces, and writes them together
 * at its end. Clients are then woken once for several, and our code and the kernel's stop evicting
 * each other from the processor's caches; that saves more than the copy costs.
 */
struct outbox {
    uv_check_t turn_end;
    size_t count, size;
    struct held_reply {
        struct output *output;
        size_t size;
    } replies[OUTBOX_SLOTS];
    char bytes[OUTBOX_SLOTS * OUTBOX_REPLY_MAX];
};

struct http_server {
    struct http_handler handler;
    SSL_CTX *tls; /* owned; or NULL */
    size_t max_request, max_connections, max_backlog;
    size_t max_surplus; /* how many connections over the limit get a 503; the rest are closed */
    uint64_t request_timeout_ms, idle_timeout_ms;

    SLIST_HEAD(, listener) listeners;
    TAILQ_HEAD(, conn) conns, resumable;
    size_t conn_count, surplus_count;
    size_t stalled_count, stalled_bytes; /* cut off in this sweep, which logs them in one line */
    bool is_exposed, is_draining;
    bool is_probing;   /* the next sweep comes soon, for conn_probe() */
    uv_idle_t resumer; /* serves pipelined requests on the next turn of the loop */
    struct timer *sweeper;

    /* Owned, or NULL. An exchange is too large for malloc's quick lists, so it is reused. */
    struct exchange *spare;
    struct buf head; /* scratch, for the reply being sent */
    time_t date_time;
    char date[40];
    char read_buffer[64 << 10];
    char decrypted[TLS_RECORD_MAX];
    struct outbox outbox;
};

void conn_accept(struct http_server *server, uv_stream_t *listener);
void conn_close(struct conn *conn, const char *why);
void conn_send(struct conn *conn, struct span head, const struct rope *body, struct span tail);

/* Answers the request that is being read with an error, and then closes. */
void conn_refuse(struct conn *conn, int status, const char *why);

/* Closes once all that is queued has been sent. */
void conn_linger(struct conn *conn);

/* Whether the connection can carry another request after the one that is being answered. */
bool conn_stays_open(const struct conn *conn);

/* Frees the exchange, whose reply is complete. */
void conn_end_exchange(struct conn *conn);

void conn_enter(struct conn *conn, enum conn_state state, uint64_t within_ms);
void conn_begin_exchange(struct conn *conn);

/* Brings the charge for unfinished and unparsed requests up to date. */
void conn_charge_input(struct conn *conn);

/* Sends what TLS itself has to say. If a write is under way, this runs again after it. */
void conn_flush_tls(struct conn *conn);

void outbox_init(struct outbox *outbox);
void outbox_close(struct outbox *outbox);

/* Must precede any other write to an output, and its shutdown. A failed write runs `on_written`. */
void outbox_flush(struct outbox *outbox);

/* conn_read.c */

void conn_keep_reading(struct conn *conn);

/* Acts on as much of the request as has come. */
void conn_advance(struct conn *conn);

/* Serves the input that has had to wait, on the next turn of the loop. */
void conn_resume_soon(struct conn *conn);

/* exchange.c */

/*
 * A client that has only stopped sending looks the same as one that has left, until it is sent
 * something: the one that has left resets the connection. Every reply begins with "HTTP/1.1 ", so
 * each call sends one of those bytes ahead, or on a stream a comment. A relay takes several to
 * notice. Closes the connection if it has been reset. Returns whether to call again soon.
 */
bool conn_probe(struct conn *conn);
