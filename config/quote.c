#include "config/quote.h"

#include <ctype.h>

#include "config/value.h"

static bool is_plain(const char *text)
{
    return is_made_of(span_of(text), "/.-_:@+=");
}

static void add_unexpanded(struct buf *out, const char *c)
{
    if (c[0] == '$' && c[1] == '{')
        buf_add_char(out, '$');
    buf_add_char(out, *c);
}

void quote_word(struct buf *out, const char *word)
{
    const char *quote = is_plain(word) ? "" : "'";
    buf_add_string(out, quote);
    for (const char *c = word; *c != '\0'; c++) {
        if (*c == '\'')
            buf_add_string(out, "'\\''");
        else if (*c == '$' && (isalpha((unsigned char)c[1]) || c[1] == '_'))
            buf_add_string(out, "$''"); /* or it would get the warning for $HOME */
        else
            add_unexpanded(out, c);
    }
    buf_add_string(out, quote);
}

void quote_value(struct buf *out, const char *value)
{
    const char *quote = is_plain(value) ? "" : "\"";
    buf_add_string(out, quote);
    for (const char *c = value; *c != '\0'; c++)
        add_unexpanded(out, c);
    buf_add_string(out, quote);
}
