#include "proxy/http/tls.h"

#include <assert.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/param.h>

/* For TLS 1.2: forward secrecy and authenticated encryption, which is all that TLS 1.3 has. */
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

enum { RECORD_OVERHEAD = 32 };

struct tls {
    SSL *ssl;
    struct span *input; /* while decrypting */
    bool is_starved;    /* OpenSSL has asked for more input than there is */
    bool has_failed;
    struct buf output;
};

/* Empties OpenSSL's queue of errors, which libcurl shares, and describes the first. */
static const char *take_error(void)
{
    unsigned long error = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return reason != NULL ? reason : "unknown error";
}

/* Certificates */

/* Each returns false after adding the reason to `why`. */

static bool load_certificate(SSL_CTX *ssl, const char *file, struct buf *why)
{
    if (SSL_CTX_use_certificate_chain_file(ssl, file) == 1)
        return true;
    buf_printf(why, "tls_cert_file: cannot read a PEM certificate from %s: %s", file, take_error());
    return false;
}

static bool load_key(SSL_CTX *ssl, const char *file, struct buf *why)
{
    /* The empty passphrase keeps OpenSSL from asking for one on the terminal. */
    BIO *source = BIO_new_file(file, "r");
    EVP_PKEY *key = source != NULL ? PEM_read_bio_PrivateKey(source, NULL, NULL, "") : NULL;
    bool is_loaded = false;
    if (key == NULL)
        buf_printf(why, "tls_key_file: cannot read a PEM key without a passphrase from %s: %s",
                   file, take_error());
    else if (SSL_CTX_use_PrivateKey(ssl, key) != 1 || SSL_CTX_check_private_key(ssl) != 1)
        buf_printf(why, "tls_key_file: %s is not the key of tls_cert_file: %s", file, take_error());
    else
        is_loaded = true;
    EVP_PKEY_free(key);
    BIO_free(source);
    return is_loaded;
}

SSL_CTX *tls_context_new(const struct server_config *config, struct buf *why)
{
    ERR_clear_error();
    SSL_CTX *ssl = SSL_CTX_new(TLS_server_method());
    if (ssl == NULL) {
        buf_printf(why, "cannot set up TLS: %s", take_error());
        return NULL;
    }
    if (SSL_CTX_get_min_proto_version(ssl) < TLS1_2_VERSION) /* the system may ask for more */
        SSL_CTX_set_min_proto_version(ssl, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(ssl, CIPHERS);
    SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);         /* 34 KB for each idle connection */
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF); /* clients resume with tickets */
    if (!load_certificate(ssl, config->tls_cert_file, why) ||
        !load_key(ssl, config->tls_key_file, why)) {
        SSL_CTX_free(ssl);
        return NULL;
    }
    return ssl;
}

void tls_context_free(SSL_CTX *context)
{
    SSL_CTX_free(context);
}

bool tls_context_has_expired(const SSL_CTX *context)
{
    return X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0;
}

/* OpenSSL reads and writes through a BIO. Unlike its memory BIO, this one keeps no buffer while
 * the connection is idle. */

static int bio_read(BIO *bio, char *to, size_t room, size_t *size)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *size = tls->input != NULL ? MIN(room, tls->input->n) : 0;
    if (*size == 0) {
        tls->is_starved = true;
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(to, tls->input->p, *size);
    *tls->input = span_after(*tls->input, *size);
    return 1;
}

static int bio_write(BIO *bio, const char *bytes, size_t size, size_t *written)
{
    buf_add_bytes(&((struct tls *)BIO_get_data(bio))->output, bytes, size);
    *written = size;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static const BIO_METHOD *bio_method(void)
{
    static BIO_METHOD *method;
    if (method == NULL) {
        method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "spans");
        assert(method != NULL);
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    return method;
}

/* Connections */

bool tls_is_first_byte(char byte)
{
    return byte == SSL3_RT_HANDSHAKE;
}

struct tls *tls_new(SSL_CTX *context)
{
    struct tls *tls = xcalloc(1, sizeof *tls);
    BIO *bio = BIO_new(bio_method());
    tls->ssl = SSL_new(context);
    assert(bio != NULL && tls->ssl != NULL); /* they fail only when out of memory */
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    SSL_set_accept_state(tls->ssl);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (tls == NULL)
        return;
    SSL_free(tls->ssl);
    buf_free(&tls->output);
    free(tls);
}

/* SSL_get_error() is not used: it needs the error queue to be cleared before every call. */
enum tls_result tls_decrypt(struct tls *tls, struct span *input, char room[TLS_RECORD_MAX],
                            struct span *text)
{
    if (input->n == 0) /* OpenSSL does not read ahead, and `room` took all of the last record */
        return TLS_NEEDS_INPUT;
    tls->input = input;
    tls->is_starved = false;
    *text = (struct span){room, 0};
    int has_read = SSL_read_ex(tls->ssl, room, TLS_RECORD_MAX, &text->n);
    tls->input = NULL;
    if (has_read)
        return TLS_DATA;
    if (tls->is_starved)
        return TLS_NEEDS_INPUT;
    if (SSL_get_shutdown(tls->ssl) & SSL_RECEIVED_SHUTDOWN && ERR_peek_error() == 0)
        return TLS_CLOSED;
    tls->has_failed = true;
    *text = span_of(take_error());
    return TLS_FAILED;
}

bool tls_is_established(const struct tls *tls)
{
    return SSL_is_init_finished(tls->ssl);
}

bool tls_has_output(const struct tls *tls)
{
    return tls->output.n > 0;
}

static void write_record(struct tls *tls, const char *bytes, size_t size)
{
    size_t written;
    if (!tls->has_failed && SSL_write_ex(tls->ssl, bytes, size, &written) != 1) {
        tls->has_failed = true;
        ERR_clear_error();
    }
}

/* Short pieces are joined, since each record costs a setup of the cipher at both ends. */
bool tls_encrypt(struct tls *tls, const struct piece *pieces, size_t count, struct buf *out)
{
    size_t left = 0, joined = 0;
    for (size_t i = 0; i < count; i++)
        left += pieces[i].bytes.n;
    buf_room(&tls->output, left + (left / TLS_RECORD_MAX + 1) * RECORD_OVERHEAD);

    char record[TLS_RECORD_MAX];
    for (size_t i = 0; i < count; i++) {
        for (struct span bytes = pieces[i].bytes; bytes.n > 0;) {
            size_t size = MIN(bytes.n, sizeof record - joined);
            bool ends_record = joined + size == sizeof record || size == left;
            if (ends_record && joined == 0) {
                write_record(tls, bytes.p, size);
            } else {
                memcpy(record + joined, bytes.p, size);
                if (ends_record)
                    write_record(tls, record, joined + size);
                joined = ends_record ? 0 : joined + size;
            }
            bytes = span_after(bytes, size);
            left -= size;
        }
    }
    *out = tls->output;
    tls->output = (struct buf){0};
    return count == 0 || !tls->has_failed;
}

void tls_close(struct tls *tls)
{
    if (!tls->has_failed && tls_is_established(tls) &&
        !(SSL_get_shutdown(tls->ssl) & SSL_SENT_SHUTDOWN) && SSL_shutdown(tls->ssl) < 0)
        ERR_clear_error();
}
