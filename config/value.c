#include "config/value.h"

#include <ctype.h>
#include <sys/un.h>

#define DAY_MS (UINT64_C(24) * 60 * 60 * 1000)
#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define TERMS(...) ((const struct term[]){__VA_ARGS__, {NULL}})

/* The bounds are far from overflow, so that users of these numbers may add and scale them. */
const struct value_type TYPE_DURATION = {
    HOLDS_NUMBER,
    .terms = TERMS({"d", DAY_MS}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}),
    .most = 36500 * DAY_MS,
    .expected = "a duration (try 250ms, 30s, 5m, 2h or 7d)",
};
const struct value_type TYPE_SIZE = {
    HOLDS_NUMBER,
    .terms = TERMS({"G", GIB}, {"M", MIB}, {"K", KIB}, {"", 1}, {"GB", GIB}, {"MB", MIB},
                   {"KB", KIB}, {"GiB", GIB}, {"MiB", MIB}, {"KiB", KIB}, {"B", 1}),
    .most = 4096 * GIB,
    .expected = "a size (try 64K, 16M or 2G)",
};
const struct value_type TYPE_COUNT = {
    HOLDS_NUMBER,
    .terms = TERMS({"", 1}),
    .most = 1000000000,
    .expected = "a whole number (try 5000)",
};
const struct value_type TYPE_SWITCH = {
    HOLDS_SWITCH,
    .terms = TERMS({"on", true}, {"off", false}),
    .expected = "on or off",
};
const struct value_type TYPE_LOG_LEVEL = {
    HOLDS_CHOICE,
    .terms = TERMS({"error", LEVEL_ERROR}, {"warning", LEVEL_WARNING}, {"warn", LEVEL_WARNING},
                   {"info", LEVEL_INFO}, {"debug", LEVEL_DEBUG}),
    .expected = "error, warning, info or debug",
};
const struct value_type TYPE_PROTOCOL = {
    HOLDS_CHOICE,
    .terms = TERMS({"auto", PROTOCOL_AUTO}, {"http", PROTOCOL_HTTP}, {"sse", PROTOCOL_SSE},
                   {"rest", PROTOCOL_REST}),
    .expected = "auto, http, sse or rest",
};
const struct value_type TYPE_NORMALIZE = {
    HOLDS_CHOICE,
    .terms = TERMS({"on", NORMALIZE_ON}, {"wrap", NORMALIZE_WRAP}, {"off", NORMALIZE_OFF}),
    .expected = "on, wrap or off",
};
const struct value_type TYPE_ADDRESS = {HOLDS_ADDRESS};

char *reading_refuse(struct reading *reading, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buf_vprintf(&reading->why, format, args);
    va_end(args);
    return NULL;
}

char *reading_path(const struct reading *reading, struct span text)
{
    if (reading->home != NULL && (span_starts(text, "~/") || span_is(text, "~")))
        return xformat("%s%.*s", reading->home, SPAN_ARG(span_after(text, 1)));
    if (reading->base_dir != NULL && !span_starts(text, "/"))
        return xformat("%s/%.*s", reading->base_dir, SPAN_ARG(text));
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

static const struct term *find_term(const struct value_type *type, struct span name)
{
    for (const struct term *term = type->terms; term->name != NULL; term++)
        if (span_is_nocase(name, term->name))
            return term;
    return NULL;
}

/* False if there are no digits. A number past every bound becomes UINT64_MAX. */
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
    const struct term *unit = type->terms;
    while (number % unit->value != 0)
        unit++;
    buf_add_uint(out, number / unit->value);
    buf_add_string(out, number > 0 ? unit->name : "");
}

static bool read_number(const struct value_type *type, struct reading *reading, uint64_t *field)
{
    uint64_t number = 0;
    struct span rest = reading->text;
    bool has_digits = take_digits(&rest, &number);
    const struct term *unit = find_term(type, span_trim(rest));
    if (number == 0 && rest.n == 0)
        unit = type->terms; /* zero needs no unit */
    if (!has_digits || unit == NULL)
        return reading_refuse(reading, "is not %s", type->expected);
    if (number > type->most / unit->value) {
        reading_refuse(reading, "is too large; the most is ");
        write_number(&reading->why, type, type->most);
        return false;
    }
    *field = number * unit->value;
    return true;
}

static bool read_choice(const struct value_type *type, struct reading *reading, void *field)
{
    const struct term *term = find_term(type, reading->text);
    if (term == NULL)
        return reading_refuse(reading, "is not %s", type->expected);
    if (type->storage == HOLDS_SWITCH)
        *(bool *)field = term->value;
    else
        *(unsigned *)field = (unsigned)term->value;
    return true;
}

static void write_choice(struct buf *out, const struct value_type *type, uint64_t value)
{
    const struct term *term = type->terms;
    while (term->value != value)
        term++;
    buf_add_string(out, term->name);
}

static bool read_socket_path(struct reading *reading, struct span text, struct address *address)
{
    const size_t most = sizeof(struct sockaddr_un){0}.sun_path - 1;
    if (text.n == 0 || has_control(text))
        return reading_refuse(reading, "names no path (try unix:/run/ergo-mcp-proxy.sock)");
    address->path = reading_path(reading, text);
    /* libuv would cut a longer path short and listen there. */
    if (strlen(address->path) > most)
        return reading_refuse(reading, "is too long; a socket's path has at most %zu bytes", most);
    return true;
}

static bool read_host_and_port(struct reading *reading, struct address *address)
{
    struct span rest = reading->text;
    bool v6 = span_starts(rest, "[");
    struct span host = span_after(span_cut(&rest, v6 ? ']' : ':'), v6);
    bool has_colon = !v6 || (span_starts(rest, ":") && span_cut(&rest, ':').n == 0);
    uint64_t port = 0;
    if (!is_made_of(host, v6 ? ":.%_-" : "._-") || !has_colon || !take_digits(&rest, &port) ||
        rest.n > 0)
        return reading_refuse(reading,
                              "is not an address (try 127.0.0.1:8800, [::1]:8800 or unix:PATH)");
    if (port > UINT16_MAX)
        return reading_refuse(reading, "has a port above %d", UINT16_MAX);
    address->host = span_dup(host);
    address->port = (uint16_t)port;
    return true;
}

static bool read_address(struct reading *reading, struct address *address)
{
    setting_free(&TYPE_ADDRESS, address);
    address->text = span_dup(reading->text);
    if (span_starts_nocase(reading->text, "unix:"))
        return read_socket_path(reading, span_after(reading->text, strlen("unix:")), address);
    return read_host_and_port(reading, address);
}

static bool read_text(const struct value_type *type, struct reading *reading, void *field)
{
    char *text = type->read(reading);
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

bool setting_read(const struct value_type *type, struct reading *reading, void *field)
{
    if (reading->text.n == 0 && type->syntax != SYNTAX_COMMAND)
        return reading_refuse(reading, VALUE_IS_EMPTY);
    switch (type->storage) {
    case HOLDS_NUMBER:
        return read_number(type, reading, field);
    case HOLDS_SWITCH:
    case HOLDS_CHOICE:
        return read_choice(type, reading, field);
    case HOLDS_ADDRESS:
        return read_address(reading, field);
    case HOLDS_TEXT:
    case HOLDS_LIST:
        break;
    }
    return read_text(type, reading, field);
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
