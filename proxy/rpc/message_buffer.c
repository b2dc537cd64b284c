#include "proxy/rpc/message_buffer.h"

#include "json/json.h"

enum { TOKEN_MAX = 256, WORTH_KEEPING = 64 << 10 };

/* Follows the members of the outermost object, without judging the syntax. */
struct scanner {
    size_t depth;
    bool in_string, escaped;
    bool in_id, has_method;
    struct buf token; /* the name or value being read at depth 1, cut at TOKEN_MAX */
    struct buf id;
};

static struct span token_value(const struct scanner *scanner)
{
    if (scanner->token.n >= TOKEN_MAX)
        return SPAN_NONE;
    return js_parse(buf_span(&scanner->token), JS_STRICT, NULL).value;
}

static void end_token(struct scanner *scanner, char punctuation)
{
    struct span value = token_value(scanner);
    bool is_id = js_type(value) == JS_STRING || js_type(value) == JS_NUMBER;
    if (scanner->in_id && is_id && scanner->id.n == 0)
        buf_add(&scanner->id, value);
    scanner->in_id = punctuation == ':' && js_is(value, "id");
    scanner->has_method |= punctuation == ':' && js_is(value, "method");
    scanner->token.n = 0;
}

static void scan_byte(struct scanner *scanner, char c)
{
    bool is_punctuation = !scanner->in_string && c != '\0' && strchr("{}[]:,", c) != NULL;
    if (scanner->depth == 1 && is_punctuation)
        end_token(scanner, c);
    else if (scanner->depth == 1 && scanner->token.n < TOKEN_MAX)
        buf_add_char(&scanner->token, c);

    if (is_punctuation) {
        scanner->depth += c == '{' || c == '[';
        scanner->depth -= (c == '}' || c == ']') && scanner->depth > 0;
    } else if (scanner->escaped) {
        scanner->escaped = false;
    } else {
        scanner->escaped = scanner->in_string && c == '\\';
        scanner->in_string ^= c == '"';
    }
}

static void scan_bytes(struct scanner *scanner, struct span bytes)
{
    for (size_t i = 0; i < bytes.n; i++) {
        bool is_payload = scanner->in_string && !scanner->escaped && scanner->depth != 1;
        while (is_payload && i + 1 < bytes.n && bytes.p[i] != '"' && bytes.p[i] != '\\')
            i++;
        scan_byte(scanner, bytes.p[i]);
    }
}

void message_buffer_add(struct message_buffer *buffer, struct span piece, size_t limit)
{
    if (buffer->scanner == NULL && buffer->bytes.n + piece.n <= limit) {
        buf_add(&buffer->bytes, piece);
        return;
    }
    if (buffer->scanner == NULL) {
        buffer->scanner = xcalloc(1, sizeof *buffer->scanner);
        scan_bytes(buffer->scanner, buf_span(&buffer->bytes));
        buf_free(&buffer->bytes);
    }
    scan_bytes(buffer->scanner, piece);
}

struct span message_buffer_id(const struct message_buffer *buffer, bool only_of_response)
{
    return only_of_response && buffer->scanner->has_method ? SPAN_NONE
                                                           : buf_span(&buffer->scanner->id);
}

void message_buffer_reset(struct message_buffer *buffer)
{
    if (buffer->scanner != NULL || buffer->bytes.capacity > WORTH_KEEPING)
        message_buffer_free(buffer);
    buffer->bytes.n = 0;
}

void message_buffer_free(struct message_buffer *buffer)
{
    if (buffer->scanner != NULL) {
        buf_free(&buffer->scanner->token);
        buf_free(&buffer->scanner->id);
        free(buffer->scanner);
    }
    buf_free(&buffer->bytes);
    buffer->scanner = NULL;
}
