#include "base/signed_token.h"

#include <sodium.h>

/* 96 bits cannot be guessed, and each further byte would cost a model tokens in every cursor. */
enum { TAG_BYTES = 12, ALPHABET = sodium_base64_VARIANT_URLSAFE_NO_PADDING };

static void tag_of(uint8_t tag[crypto_generichash_BYTES_MIN], const struct key *key,
                   struct span bytes)
{
    crypto_generichash(tag, crypto_generichash_BYTES_MIN, (const uint8_t *)bytes.p, bytes.n,
                       key->bytes, sizeof key->bytes);
}

void signed_token_write(struct buf *out, const struct key *key, struct span bytes)
{
    uint8_t tag[crypto_generichash_BYTES_MIN];
    tag_of(tag, key, bytes);
    struct buf tagged = {0};
    buf_add(&tagged, bytes);
    buf_add_bytes(&tagged, tag, TAG_BYTES);
    size_t room = sodium_base64_encoded_len(tagged.n, ALPHABET);
    sodium_bin2base64(buf_room(out, room), room, (const uint8_t *)tagged.p, tagged.n, ALPHABET);
    out->n += room - 1;
    buf_free(&tagged);
}

struct span signed_token_read(const struct key *key, struct span text, struct buf *scratch)
{
    scratch->n = 0;
    if (text.n == 0 ||
        sodium_base642bin((uint8_t *)buf_room(scratch, text.n), text.n, text.p, text.n, NULL,
                          &scratch->n, NULL, ALPHABET) != 0 ||
        scratch->n < TAG_BYTES)
        return SPAN_NONE;
    struct span bytes = {scratch->p, scratch->n - TAG_BYTES};
    uint8_t tag[crypto_generichash_BYTES_MIN];
    tag_of(tag, key, bytes);
    return sodium_memcmp(tag, bytes.p + bytes.n, TAG_BYTES) == 0 ? bytes : SPAN_NONE;
}
