/* The server's side of TLS 1.2 and 1.3, with OpenSSL. It turns bytes into bytes, and does no I/O.
 */
#pragma once

#include <openssl/types.h>

#include "base/rope.h"
#include "config/config.h"

/* Loads tls_cert_file and tls_key_file. On failure returns NULL, and adds the reason to `why`.
 * Connections keep the context alive for as long as they need it. */
SSL_CTX *tls_context_new(const struct server_config *config, struct buf *why);
void tls_context_free(SSL_CTX *context); /* accepts NULL */
bool tls_context_has_expired(const SSL_CTX *context);

/* Whether a connection that starts with this byte speaks TLS, rather than plain HTTP. */
bool tls_is_first_byte(char byte);

/* One connection. */
struct tls;

struct tls *tls_new(SSL_CTX *context);
void tls_free(struct tls *tls); /* accepts NULL */

#define TLS_RECORD_MAX (16 << 10)

enum tls_result { TLS_DATA, TLS_NEEDS_INPUT, TLS_CLOSED, TLS_FAILED };

/*
 * Takes bytes off `input` until one record is decrypted, and sets `text` to that record, within
 * `room`. After TLS_FAILED, `text` is the reason. Drives the handshake too.
 */
enum tls_result tls_decrypt(struct tls *tls, struct span *input, char room[TLS_RECORD_MAX],
                            struct span *text);
bool tls_is_established(const struct tls *tls);

/* Whether TLS has bytes of its own to send, which the next tls_encrypt() puts first. */
bool tls_has_output(const struct tls *tls);

/* Sets the empty buffer `out` to what must be sent for these pieces. False on failure. */
bool tls_encrypt(struct tls *tls, const struct piece *pieces, size_t count, struct buf *out);

/* Adds the closing alert to the output, once. Nothing can be encrypted after it. */
void tls_close(struct tls *tls);
