#include "config/value.h"

#include <ctype.h>
#include <sys/un.h>

#define DAY_MS (UINT64_C(24) * 60 * 60 * 1000)
#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define NAMES(...) ((const struct named_value[]){__VA_ARGS__, {NULL}})

/* The maximums are far from overflow, so that callers may add and scale these numbers. */
const struct value_type TYPE_DURATION = {
    HOLDS_NUMBER,
    .names = NAMES({"d", DAY_MS}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}),
    .max = 36500 * DAY_MS,
    .expected = "a duration (try 250ms, 30s, 5m, 2h or 7d)",
};
const struct value_type TYPE_SIZE = {
    HOLDS_NUMBER,
    .names = NAMES({"G", GIB}, {"M", MIB}, {"K", KIB}, {"", 1}, {"GB", GIB}, {"MB", MIB},
                   {"KB", KIB}, {"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}, {"B", 1}),
    .max = 4096 * GIB,
    .expected = "a size (try 64K, 16M or 2G)",
};
const struct value_type TYPE_COUNT = {
    HOLDS_NUMBER,
    .names = NAMES({"", 1}),
    .max = 1000000000,
    .expected = "a whole number (try 5000)",
};
const struct value_type TYPE_PROCESSES = {
    HOLDS_NUMBER,
    .names = NAMES({"", 1}),
    .max = 256,
    .zero = "per_session",
    .expected = "a number of children above 0, or per_session",
};
const struct value_type TYPE_SWITCH = {
    HOLDS_SWITCH,
    .names = NAMES({"on", true}, {"off", false}),
    .expected = "on or off",
};
const struct value_type TYPE_LOG_LEVEL = {
    HOLDS_CHOICE,
    .names = NAMES({"error", LEVEL_ERROR}, {"warning", LEVEL_WARNING}, {"warn", LEVEL_WARNING},
                   {"info", LEVEL_INFO}, {"debug", LEVEL_DEBUG}),
    .expected = "error, warning, info or debug",
};
const struct value_type TYPE_PROTOCOL = {
    HOLDS_CHOICE,
    .names = NAMES({"auto", PROTOCOL_AUTO}, {"http", PROTOCOL_HTTP}, {"sse", PROTOCOL_SSE},
                   {"rest", PROTOCOL_REST}),
    .expected = "auto, http, sse or rest",
};
const struct value_type TYPE_GRANT = {
    HOLDS_CHOICE,
    .names = NAMES({"authorization_code", OAUTH_BY_LOGIN},
                   {"client_credentials", OAUTH_BY_CLIENT_CREDENTIALS}),
    .expected = "authorization_code or client_credentials",
};
const struct value_type TYPE_NORMALIZE = {
    HOLDS_CHOICE,
    .names = NAMES({"on", NORMALIZE_ON}, {"auto", NORMALIZE_AUTO}, {"wrap", NORMALIZE_WRAP},
                   {"off", NORMALIZE_OFF}),
    .expected = "on, auto, wrap or off",
};
const struct value_type TYPE_FORMAT = {
    HOLDS_CHOICE,
    .names =
        NAMES({"json", OUTPUT_JSON}, {"compact", OUTPUT_COMPACT}, {"markdown", OUTPUT_MARKDOWN}),
    .expected = "json, compact or markdown",
};
const struct value_type TYPE_WRITES = {
    HOLDS_CHOICE,
    .names = NAMES({"auto", WRITES_AUTO}, {"on", WRITES_ON}, {"off", WRITES_OFF}),
    .expected = "auto, on or off",
};
const struct value_type TYPE_HIDE = {
    HOLDS_CHOICE,
    .names = NAMES({"on", HIDE_ON}, {"off", HIDE_OFF}, {"from_lists", HIDE_FROM_LISTS}),
    .expected = "on, off or from_lists",
};
const struct value_type TYPE_SCOPE = {
    HOLDS_CHOICE,
    .names = NAMES({"shared", SCOPE_SHARED}, {"session", SCOPE_SESSION}),
    .expected = "shared or session",
};
const struct value_type TYPE_ADDRESS = {HOLDS_ADDRESS};

char *input_refuse(struct value_input *input, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buf_vprintf(&input->why, format, args);
    va_end(args);
    return NULL;
}

char *input_path(const struct value_input *input, struct span text)
{
    if (input->home != NULL && (span_starts(text, "~/") || span_is(text, "~")))
        return xformat("%s%.*s", input->home, SPAN_ARG(span_after(text, 1)));
    if (input->base_dir != NULL && !span_starts(text, "/"))
        return xformat("%s/%.*s", input->base_dir, SPAN_ARG(text));
    return span_dup(text);
}

bool has_control(struct span text)
{
    for (size_t i = 0; i < text.n; i++)
        if (iscntrl((unsigned char)text.p[i]) && text.p[i] != '\t')
            return true;
    return false;
}

bool is_made_of(struct span text, const char *others)
{
    for (size_t i = 0; i < text.n; i++)
        if (!isalnum((unsigned char)text.p[i]) && strchr(others, text.p[i]) == NULL)
            return false;
    return text.n > 0;
}

static const struct named_value *find_name(const struct value_type *type, struct span name)
{
    for (const struct named_value *entry = type->names; entry->name != NULL; entry++)
        if (span_is_nocase(name, entry->name))
            return entry;
    return NULL;
}

/* False if there are no digits. A number that would overflow becomes UINT64_MAX. */
static bool take_digits(struct span *text, uint64_t *number)
{
    size_t n = 0;
    for (*number = 0; n < text->n && isdigit((unsigned char)text->p[n]); n++)
        *number = *number > UINT64_MAX / 16 ? UINT64_MAX : *number * 10 + (text->p[n] - '0');
    *text = span_after(*text, n);
    return n > 0;
}

static void write_number(struct buf *out, const struct value_type *type, uint64_t number)
{
    if (number == 0 && type->zero != NULL) {
        buf_add_string(out, type->zero);
        return;
    }
    const struct named_value *unit = type->names;
    while (number % unit->value != 0)
        unit++;
    buf_add_uint(out, number / unit->value);
    buf_add_string(out, number > 0 ? unit->name : "");
}

static bool read_number(const struct value_type *type, struct value_input *input, uint64_t *field)
{
    if (type->zero != NULL && span_is_nocase(input->text, type->zero)) {
        *field = 0;
        return true;
    }
    uint64_t number = 0;
    struct span rest = input->text;
    bool has_digits = take_digits(&rest, &number);
    const struct named_value *unit = find_name(type, span_trim(rest));
    if (number == 0 && rest.n == 0)
        unit = type->names; /* zero needs no unit */
    if (!has_digits || unit == NULL || (number == 0 && type->zero != NULL))
        return input_refuse(input, "is not %s", type->expected);
    if (number > type->max / unit->value) {
        input_refuse(input, "is too large; the most is ");
        write_number(&input->why, type, type->max);
        return false;
    }
    *field = number * unit->value;
    return true;
}

static bool read_choice(const struct value_type *type, struct value_input *input, void *field)
{
    const struct named_value *entry = find_name(type, input->text);
    if (entry == NULL)
        return input_refuse(input, "is not %s", type->expected);
    if (type->storage == HOLDS_SWITCH)
        *(bool *)field = entry->value;
    else
        *(unsigned *)field = (unsigned)entry->value;
    return true;
}

static void write_choice(struct buf *out, const struct value_type *type, uint64_t value)
{
    const struct named_value *entry = type->names;
    while (entry->value != value)
        entry++;
    buf_add_string(out, entry->name);
}

static bool read_socket_path(struct value_input *input, struct span text, struct address *address)
{
    const size_t max = sizeof(struct sockaddr_un){0}.sun_path - 1;
    if (text.n == 0 || has_control(text))
        return input_refuse(input, "names no path (try unix:/run/ergo-mcp-proxy.sock)");
    address->path = input_path(input, text);
    /* libuv would cut a longer path short and listen there. */
    if (strlen(address->path) > max)
        return input_refuse(input, "is too long; a socket's path has at most %zu bytes", max);
    return true;
}

static bool read_host_and_port(struct value_input *input, struct address *address)
{
    struct span rest = input->text;
    bool v6 = span_starts(rest, "[");
    struct span host = span_after(span_cut(&rest, v6 ? ']' : ':'), v6);
    bool has_colon = !v6 || (span_starts(rest, ":") && span_cut(&rest, ':').n == 0);
    uint64_t port = 0;
    if (!is_made_of(host, v6 ? ":.%_-" : "._-") || !has_colon || !take_digits(&rest, &port) ||
        rest.n > 0)
        return input_refuse(input,
                            "is not an address (try 127.0.0.1:8800, [::1]:8800 or unix:PATH)");
    if (port > UINT16_MAX)
        return input_refuse(input, "has a port above %d", UINT16_MAX);
    address->host = span_dup(host);
    address->port = (uint16_t)port;
    return true;
}

static bool read_address(struct value_input *input, struct address *address)
{
    setting_free(&TYPE_ADDRESS, address);
    address->text = span_dup(input->text);
    if (span_starts_nocase(input->text, "unix:"))
        return read_socket_path(input, span_after(input->text, strlen("unix:")), address);
    return read_host_and_port(input, address);
}

static bool read_text(const struct value_type *type, struct value_input *input, void *field)
{
    char *text = type->read(input);
    if (text == NULL)
        return false;
    if (type->storage == HOLDS_LIST) {
        strings_add(field, text);
    } else {
        setting_free(type, field);
        *(char **)field = text;
    }
    return true;
}

bool setting_read(const struct value_type *type, struct value_input *input, void *field)
{
    if (input->text.n == 0 && type->syntax != SYNTAX_COMMAND)
        return input_refuse(input, VALUE_IS_EMPTY);
    switch (type->storage) {
    case HOLDS_NUMBER:
        return read_number(type, input, field);
    case HOLDS_SWITCH:
    case HOLDS_CHOICE:
        return read_choice(type, input, field);
    case HOLDS_ADDRESS:
        return read_address(input, field);
    case HOLDS_TEXT:
    case HOLDS_LIST:
        break;
    }
    return read_text(type, input, field);
}

static void write_list(struct buf *out, const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        buf_printf(out, "%s%s", i > 0 ? " " : "", list->items[i]);
}

void setting_write(struct buf *out, const struct value_type *type, const void *field)
{
    switch (type->storage) {
    case HOLDS_NUMBER:
        write_number(out, type, *(const uint64_t *)field);
        break;
    case HOLDS_SWITCH:
        write_choice(out, type, *(const bool *)field);
        break;
    case HOLDS_CHOICE:
        write_choice(out, type, *(const unsigned *)field);
        break;
    case HOLDS_TEXT:
        buf_add(out, span_of(*(char *const *)field));
        break;
    case HOLDS_LIST:
        write_list(out, field);
        break;
    case HOLDS_ADDRESS:
        buf_add_string(out, ((const struct address *)field)->text);
        break;
    }
}

bool setting_equal(const struct value_type *type, const void *a, const void *b)
{
    if (type->storage == HOLDS_LIST)
        return strings_equal(a, b);
    struct buf first = {0}, second = {0};
    setting_write(&first, type, a);
    setting_write(&second, type, b);
    bool equal = span_equal(buf_span(&first), buf_span(&second));
    buf_free(&first);
    buf_free(&second);
    return equal;
}

void setting_free(const struct value_type *type, void *field)
{
    if (type->storage == HOLDS_TEXT) {
        free(*(char **)field);
        *(char **)field = NULL;
    } else if (type->storage == HOLDS_LIST) {
        strings_free(field);
    } else if (type->storage == HOLDS_ADDRESS) {
        struct address *address = field;
        free(address->text);
        free(address->host);
        free(address->path);
        *address = (struct address){0};
    }
}
