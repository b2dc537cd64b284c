#include "proxy/frontend/percent_encoding.h"

#include <ctype.h>

static const char hex_digits[] = "0123456789ABCDEF";

static int hex_value(char digit)
{
    return (int)(strchr(hex_digits, toupper((unsigned char)digit)) - hex_digits);
}

static void decode(struct buf *out, struct span text, char plus)
{
    char *to = buf_room(out, text.n);
    for (size_t i = 0; i < text.n; i++) {
        if (text.p[i] == '%' && text.n - i > 2 && isxdigit((unsigned char)text.p[i + 1]) &&
            isxdigit((unsigned char)text.p[i + 2])) {
            *to++ = (char)(hex_value(text.p[i + 1]) << 4 | hex_value(text.p[i + 2]));
            i += 2;
        } else {
            *to++ = (char)(text.p[i] == '+' ? plus : text.p[i]);
        }
    }
    out->n = (size_t)(to - out->p);
}

void url_decode(struct buf *out, struct span text)
{
    decode(out, text, '+');
}

void url_decode_query(struct buf *out, struct span text)
{
    decode(out, text, ' ');
}

void url_encode(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.n; i++) {
        unsigned char c = (unsigned char)text.p[i];
        if (isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~')
            buf_add_char(out, (char)c);
        else
            buf_add_bytes(out, (char[]){'%', hex_digits[c >> 4], hex_digits[c & 15]}, 3);
    }
}
