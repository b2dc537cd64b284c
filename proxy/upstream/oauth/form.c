#include "proxy/upstream/oauth/form.h"

#include <curl/curl.h>

void form_add(struct buf *form, const char *name, const char *value)
{
    if (value == NULL)
        return;
    char *encoded = curl_easy_escape(NULL, value, 0);
    buf_printf(form, "%s%s=%s", form->n > 0 ? "&" : "", name, encoded);
    curl_free(encoded);
}

char *form_value(struct span form, const char *name)
{
    while (form.n > 0) {
        struct span value = span_cut(&form, '&');
        if (!span_is(span_cut(&value, '='), name))
            continue;
        char *encoded = span_dup(value);
        for (char *plus = strchr(encoded, '+'); plus != NULL; plus = strchr(plus, '+'))
            *plus = ' ';
        int size = 0;
        char *decoded = curl_easy_unescape(NULL, encoded, 0, &size);
        char *copy = xstrdup(strlen(decoded) == (size_t)size ? decoded : "");
        curl_free(decoded);
        free(encoded);
        return copy;
    }
    return NULL;
}

bool form_has(struct span form, const char *name)
{
    char *value = form_value(form, name);
    bool has = value != NULL;
    free(value);
    return has;
}

static bool is_configured(struct span pair, const struct strings *parameters)
{
    struct span name = span_cut(&pair, '=');
    for (size_t i = 0; i < parameters->count; i++) {
        struct span line = span_of(parameters->items[i]);
        if (span_equal(span_cut(&line, '='), name))
            return true;
    }
    return false;
}

void form_configure(struct buf *form, const struct oauth_config *oauth)
{
    struct buf out = {0};
    for (struct span rest = buf_span(form); rest.n > 0;) {
        struct span pair = span_cut(&rest, '&');
        if (!is_configured(pair, &oauth->parameter))
            buf_printf(&out, "%s%.*s", out.n > 0 ? "&" : "", SPAN_ARG(pair));
    }
    for (size_t i = 0; i < oauth->parameter.count; i++) {
        struct span value = span_of(oauth->parameter.items[i]);
        char *name = span_dup(span_cut(&value, '='));
        form_add(&out, name, value.n > 0 ? value.p : NULL);
        free(name);
    }
    buf_free(form);
    *form = out;
}

const char *form_advice(struct span form, const char *error)
{
    static const char no_resource[] =
        " (if it takes no resource indicator, set `parameter = resource=` in [oauth])";
    static const struct {
        const char *sent;     /* the form has this parameter */
        const char *clues[5]; /* and the error has one of these words */
        const char *text;
    } advice[] = {
        {"resource", {"invalid_target", "resource"}, no_resource},
        {"prompt",
         {"prompt", "consent", "admin", "access_denied"},
         " (if only administrators may consent, set `parameter = prompt=` in [oauth])"},
        {"access_type", {"access_type"}, " (set `parameter = access_type=` in [oauth])"},
        {"scope", {"scope"}, " (check scope in [oauth])"},
        {"redirect_uri", {"redirect"}, " (set redirect_uri in [oauth] to the registered address)"},
        {"grant_type", {"_client"}, " (check client_id and client_secret in [oauth])"},
        {"resource", {"invalid_request"}, no_resource},
    };
    for (size_t i = 0; i < COUNT(advice); i++)
        for (const char *const *clue = advice[i].clues; *clue != NULL; clue++)
            if (strcasestr(error, *clue) != NULL && form_has(form, advice[i].sent))
                return advice[i].text;
    return "";
}
