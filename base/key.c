#include "base/key.h"

#include <sodium.h>

struct key key_of(const struct span *fields, size_t count)
{
    struct key key;
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof key.bytes);
    for (size_t i = 0; i < count; i++) {
        uint64_t size = fields[i].n;
        crypto_generichash_update(&state, (const uint8_t *)&size, sizeof size);
        crypto_generichash_update(&state, (const uint8_t *)fields[i].p, size);
    }
    crypto_generichash_final(&state, key.bytes, sizeof key.bytes);
    return key;
}
