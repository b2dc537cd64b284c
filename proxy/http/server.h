/* The HTTP server: listening sockets and their connections, within limits. */
#pragma once

#include "config/config.h"
#include "proxy/http/exchange.h"

struct http_server;

struct http_server *http_server_new(const struct http_handler *handler,
                                    const struct config *config);
void http_server_configure(struct http_server *server, const struct config *config);

/* Reads the certificate, if one is configured, for the connections that come from now on. On
 * failure it changes nothing, and adds the reason to `why`. Call it before listening, and on each
 * reload. */
bool http_server_load_tls(struct http_server *server, const struct config *config, struct buf *why);

/* These log where they listen. On failure they log why, and return false. */
bool http_server_listen(struct http_server *server, const struct address *address);
bool http_server_adopt(struct http_server *server, int fd);

bool http_server_is_exposed(const struct http_server *server); /* beyond loopback */
uint16_t http_server_port(const struct http_server *server);   /* of its last IPv4 listener */
size_t http_server_connections(const struct http_server *server);

/* Stops listening, and closes each connection once its request is answered. */
void http_server_drain(struct http_server *server);

/* Closes the connections that are left. The loop must run once more before http_server_free(). */
void http_server_close(struct http_server *server);
void http_server_free(struct http_server *server);
