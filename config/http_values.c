/* The types of value.h that end up in HTTP messages, or are compared with them. */
#include <ctype.h>

#include "base/words.h"
#include "config/value.h"

#define TOKEN_MARKS "!#$%&'*+-.^_`|~" /* RFC 9110, section 5.6.2 */
#define HOST_MARKS ".-_:[]"

/* Hop-by-hop headers, and those that frame a message or choose its encoding. */
static const char own_headers[] =
    " accept accept-encoding connection content-encoding content-length content-type expect"
    " keep-alive last-event-id proxy-authenticate proxy-authorization proxy-connection te trailer"
    " transfer-encoding upgrade mcp-method mcp-name mcp-protocol-version mcp-session-id ";

static const char *const own_routes[] = {
    "",         "/mcp",    "/sse",     "/messages", "/openapi.json",
    "/healthz", "/readyz", "/metrics", "/status",   "/-/cache",
};

static char *lower_dup(struct span text)
{
    char *copy = span_dup(text);
    for (char *c = copy; *c != '\0'; c++)
        *c = (char)tolower((unsigned char)*c);
    return copy;
}

static struct span without_last_slash(struct span text)
{
    text.n -= span_ends(text, "/");
    return text;
}

static bool is_one_word(struct span text)
{
    return !has_control(text) && !span_contains(text, " ") && !span_contains(text, "\t");
}

static bool is_own_header(struct span name)
{
    return word_is_among(name, own_headers) || span_starts_nocase(name, "mcp-param-");
}

static char *read_url(struct value_input *input)
{
    struct span rest = input->text;
    struct span scheme = span_cut(&rest, ':');
    if ((!span_is_nocase(scheme, "http") && !span_is_nocase(scheme, "https")) ||
        !span_starts(rest, "//") || rest.n == 2 || strchr("/:?#", rest.p[2]) != NULL)
        return input_refuse(input, "is not an HTTP(S) address (try http://127.0.0.1:8000/mcp)");
    if (!is_one_word(rest))
        return input_refuse(input, "holds a blank or a control character (write %%20)");
    return span_dup(input->text);
}

static char *read_header(struct value_input *input)
{
    if (has_control(input->text))
        return input_refuse(input, "holds a line break or another control character");
    struct span value = input->text;
    struct span name = span_trim(span_cut(&value, ':'));
    value = span_trim(value);
    if (!is_made_of(name, TOKEN_MARKS) || value.n == 0)
        return input_refuse(input, "is not \"Name: value\"");
    if (is_own_header(name))
        return input_refuse(input, "sets %.*s, which the proxy writes itself", SPAN_ARG(name));
    return xformat("%.*s: %.*s", SPAN_ARG(name), SPAN_ARG(value));
}

static char *read_header_name(struct value_input *input)
{
    if (!is_made_of(input->text, TOKEN_MARKS))
        return input_refuse(input, "is not a header's name alone (try X-Tenant)");
    if (is_own_header(input->text) || span_is_nocase(input->text, "host"))
        return input_refuse(input, "cannot be passed on: the proxy writes %.*s itself",
                            SPAN_ARG(input->text));
    return lower_dup(input->text);
}

/* Kept as browsers send it: in lower case, with no final slash and no default port. */
static char *read_origin(struct value_input *input)
{
    struct span origin = without_last_slash(input->text), rest = origin;
    if (span_is(origin, "*") || span_is_nocase(origin, "null"))
        return lower_dup(origin);
    struct span scheme = span_cut(&rest, ':');
    if (!is_made_of(scheme, "+-.") || !span_starts(rest, "//") ||
        !is_made_of(span_after(rest, 2), HOST_MARKS))
        return input_refuse(input, "is not an origin (try https://app.example.com, with no "
                                   "path or wildcard)");
    if (span_is_nocase(scheme, "http") && span_ends(origin, ":80"))
        origin.n -= strlen(":80");
    else if (span_is_nocase(scheme, "https") && span_ends(origin, ":443"))
        origin.n -= strlen(":443");
    return lower_dup(origin);
}

static char *read_host(struct value_input *input)
{
    if (!span_is(input->text, "*") && !is_made_of(input->text, HOST_MARKS))
        return input_refuse(input, "is not a host name (try mcp.example.com, with no scheme, "
                                   "path or wildcard)");
    return lower_dup(input->text);
}

static char *read_route(struct value_input *input)
{
    struct span path = input->text;
    if (!span_starts(path, "/") || !is_one_word(path) || span_contains(path, "?") ||
        span_contains(path, "#"))
        return input_refuse(input, "is not a path (try /reports/daily, with no query)");
    for (size_t i = 0; i < COUNT(own_routes); i++)
        if (span_is(without_last_slash(path), own_routes[i]))
            return input_refuse(input, "is one of the proxy's own routes (choose another)");
    return span_dup(without_last_slash(path));
}

bool is_path_prefix(struct span path)
{
    return span_starts(path, "/") && !span_contains(path, "//") &&
           is_made_of(path, "/-._~%!$&'()*+,;=:@");
}

static char *read_path_prefix(struct value_input *input)
{
    if (!is_path_prefix(input->text))
        return input_refuse(input, "is not a path (try /chain, with no host or query)");
    return span_dup(input->text);
}

/* A parameter of OAuth's requests. Those that identify the client or protect the flow cannot be
 * set, and neither can a request object (RFC 9101), which would take their place. */
static char *read_parameter(struct value_input *input)
{
    static const char own[] =
        " client_id client_secret code code_challenge code_challenge_method code_verifier"
        " grant_type redirect_uri refresh_token request request_uri response_type state ";
    struct span value = input->text, name = span_trim(span_cut(&value, '='));
    value = span_trim(value);
    if (!span_contains(input->text, "=") || !is_made_of(name, "-._:") || has_control(value))
        return input_refuse(
            input, "is not NAME=VALUE (try audience=api, or resource= to leave that one out)");
    /* This changes no request. It says that the server has PKCE, although it declares none. */
    bool confirms_pkce = span_is(name, "code_challenge_method") && span_is(value, "S256");
    if (word_is_among(name, own) && !confirms_pkce)
        return input_refuse(input, "cannot be set: the safety of a sign-in depends on %.*s",
                            SPAN_ARG(name));
    return xformat("%.*s=%.*s", SPAN_ARG(name), SPAN_ARG(value));
}

const struct value_type TYPE_PARAMETER = {HOLDS_LIST, SYNTAX_STRUCTURED, .read = read_parameter};
const struct value_type TYPE_PATH_PREFIX = {HOLDS_TEXT, SYNTAX_WORD, .read = read_path_prefix};
const struct value_type TYPE_URL = {HOLDS_TEXT, SYNTAX_WORD, .read = read_url};
const struct value_type TYPE_HEADER = {HOLDS_LIST, SYNTAX_STRUCTURED, .read = read_header};
const struct value_type TYPE_HEADER_NAMES = {HOLDS_LIST, SYNTAX_NAMES, .read = read_header_name};
const struct value_type TYPE_ORIGINS = {HOLDS_LIST, SYNTAX_NAMES, .read = read_origin};
const struct value_type TYPE_HOSTS = {HOLDS_LIST, SYNTAX_NAMES, .read = read_host};
const struct value_type TYPE_ROUTES = {HOLDS_LIST, SYNTAX_NAMES, .read = read_route};
