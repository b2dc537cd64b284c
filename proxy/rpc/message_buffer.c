#include "proxy/rpc/message_buffer.h"

#include "json/json.h"

enum { TOKEN_MAX = 256, WORTH_KEEPING = 64 << 10 };

/* Follows the members of the outermost object, without judging the syntax. */
struct skim {
    size_t depth;
    bool in_string, escaped;
    bool in_id, has_method;
    struct buf token; /* the name or value being read at depth 1, cut at TOKEN_MAX */
    struct buf id;
};

static struct span token_value(const struct skim *skim)
{
    if (skim->token.n >= TOKEN_MAX)
        return SPAN_NONE;
    return js_parse(buf_span(&skim->token), JS_STRICT, NULL).value;
}

static void end_token(struct skim *skim, char mark)
{
    struct span value = token_value(skim);
    bool is_id = js_type(value) == JS_STRING || js_type(value) == JS_NUMBER;
    if (skim->in_id && is_id && skim->id.n == 0)
        buf_add(&skim->id, value);
    skim->in_id = mark == ':' && js_is(value, "id");
    skim->has_method |= mark == ':' && js_is(value, "method");
    skim->token.n = 0;
}

static void skim_byte(struct skim *skim, char c)
{
    bool is_mark = !skim->in_string && c != '\0' && strchr("{}[]:,", c) != NULL;
    if (skim->depth == 1 && is_mark)
        end_token(skim, c);
    else if (skim->depth == 1 && skim->token.n < TOKEN_MAX)
        buf_add_char(&skim->token, c);

    if (is_mark) {
        skim->depth += c == '{' || c == '[';
        skim->depth -= (c == '}' || c == ']') && skim->depth > 0;
    } else if (skim->escaped) {
        skim->escaped = false;
    } else {
        skim->escaped = skim->in_string && c == '\\';
        skim->in_string ^= c == '"';
    }
}

static void skim_bytes(struct skim *skim, struct span bytes)
{
    for (size_t i = 0; i < bytes.n; i++) {
        bool is_payload = skim->in_string && !skim->escaped && skim->depth != 1;
        while (is_payload && i + 1 < bytes.n && bytes.p[i] != '"' && bytes.p[i] != '\\')
            i++;
        skim_byte(skim, bytes.p[i]);
    }
}

void message_buffer_add(struct message_buffer *message_buffer, struct span piece, size_t limit)
{
    if (message_buffer->skim == NULL && message_buffer->bytes.n + piece.n <= limit) {
        buf_add(&message_buffer->bytes, piece);
        return;
    }
    if (message_buffer->skim == NULL) {
        message_buffer->skim = xcalloc(1, sizeof *message_buffer->skim);
        skim_bytes(message_buffer->skim, buf_span(&message_buffer->bytes));
        buf_free(&message_buffer->bytes);
    }
    skim_bytes(message_buffer->skim, piece);
}

struct span message_buffer_id(const struct message_buffer *message_buffer)
{
    return buf_span(&message_buffer->skim->id);
}

bool message_buffer_has_method(const struct message_buffer *message_buffer)
{
    return message_buffer->skim->has_method;
}

void message_buffer_reset(struct message_buffer *message_buffer)
{
    if (message_buffer->skim != NULL || message_buffer->bytes.capacity > WORTH_KEEPING)
        message_buffer_free(message_buffer);
    message_buffer->bytes.n = 0;
}

void message_buffer_free(struct message_buffer *message_buffer)
{
    if (message_buffer->skim != NULL) {
        buf_free(&message_buffer->skim->token);
        buf_free(&message_buffer->skim->id);
        free(message_buffer->skim);
    }
    buf_free(&message_buffer->bytes);
    message_buffer->skim = NULL;
}
