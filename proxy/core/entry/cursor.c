#include "proxy/core/entry/cursor.h"

#include <endian.h>

#include "base/signed_token.h"

/* The position follows. With the signature, this is within VIEW_CURSOR_EXTRA. */
struct __attribute__((packed)) fields {
    uint64_t answer_id;
    uint32_t max_tokens;
    uint8_t model_and_format;
};

enum { MARKDOWN_BIT = 0x80, COMPACT_BIT = 0x40, SUSPECT_BIT = 0x20, MODEL_BITS = 0x1f };

static const uint8_t format_bits[] = {[VIEW_MARKDOWN] = MARKDOWN_BIT, [VIEW_COMPACT] = COMPACT_BIT};

struct key signing_key(const struct store *store, const struct config *config, const char *purpose,
                       struct span identity)
{
    return KEY_OF((struct span){(const char *)store_secret(store), sizeof(struct key)},
                  config_identity(config), span_of(purpose), identity);
}

void cursor_write(struct buf *out, const struct key *key, const struct cursor *cursor)
{
    struct fields fields = {
        .answer_id = htole64(cursor->answer_id),
        .max_tokens =
            htole32(cursor->max_tokens < UINT32_MAX ? (uint32_t)cursor->max_tokens : UINT32_MAX),
        .model_and_format = (uint8_t)(cursor->model | format_bits[cursor->format] |
                                      cursor->is_suspect * SUSPECT_BIT),
    };
    struct buf bytes = {0};
    buf_add_bytes(&bytes, &fields, sizeof fields);
    buf_add(&bytes, cursor->position);
    signed_token_write(out, key, buf_span(&bytes));
    buf_free(&bytes);
}

bool cursor_read(struct cursor *cursor, const struct key *key, struct span text,
                 struct buf *scratch)
{
    struct fields fields;
    struct span bytes = signed_token_read(key, text, scratch);
    if (bytes.n <= sizeof fields)
        return false;
    memcpy(&fields, bytes.p, sizeof fields);
    *cursor = (struct cursor){
        .answer_id = le64toh(fields.answer_id),
        .max_tokens = le32toh(fields.max_tokens),
        .model = fields.model_and_format & MODEL_BITS,
        .format = fields.model_and_format & COMPACT_BIT    ? VIEW_COMPACT
                  : fields.model_and_format & MARKDOWN_BIT ? VIEW_MARKDOWN
                                                           : VIEW_JSON,
        .is_suspect = fields.model_and_format & SUSPECT_BIT,
        .position = span_after(bytes, sizeof fields),
    };
    return true;
}
