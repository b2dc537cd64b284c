#include "config/loader.h"

#include <ctype.h>

enum { ERRORS_SHOWN = 25, QUOTED_MAX = 120 };

void loader_fail(struct loader *loader, unsigned line, const char *format, ...)
{
    struct buf *out = loader->errors;
    if (++loader->error_count > ERRORS_SHOWN)
        return;
    size_t start = out->n;
    if (line > 0)
        buf_printf(out, "%s:%u: ", loader->config->file, line);
    va_list args;
    va_start(args, format);
    buf_vprintf(out, format, args);
    va_end(args);
    /* Control characters in the user's text could break the line, or drive a terminal. */
    for (size_t i = start; i < out->n; i++)
        if (iscntrl((unsigned char)out->p[i]))
            out->p[i] = out->p[i] == '\t' ? ' ' : '?';
    if (loader->error_count == ERRORS_SHOWN)
        buf_add_string(out, " (further mistakes are not shown)");
    buf_add_char(out, '\n');
}

void loader_warn(struct loader *loader, unsigned line, const char *format, ...)
{
    struct buf text = {0};
    if (line > 0)
        buf_printf(&text, "%s:%u: ", loader->config->file, line);
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    strings_add(&loader->config->warnings, buf_take(&text));
}

void loader_lacks_secret(struct loader *loader, unsigned line, const char *key_name,
                         const char *subject, const char *reason)
{
    if (!loader->secrets_are_optional) {
        loader_fail(loader, line, "%s: %s %s", key_name, subject, reason);
        return;
    }
    loader_warn(loader, line, "%s: %s %s; going on without it, but the service will need it",
                key_name, subject, reason);
    strings_add(&loader->config->skipped_keys, xstrdup(key_name));
}

void loader_refuse(struct loader *loader, unsigned line, const char *name,
                   const struct config_key *key, struct span written, struct span why)
{
    if ((key->flags & KEY_SECRET) || written.n == 0 || written.n > QUOTED_MAX)
        loader_fail(loader, line, "%s: the value %.*s", name, SPAN_ARG(why));
    else
        loader_fail(loader, line, "%s: \"%.*s\" %.*s", name, SPAN_ARG(written), SPAN_ARG(why));
}

bool loader_store(struct loader *loader, const struct config_key *key, void *object,
                  struct span text, struct buf *why)
{
    struct value_input input = loader->input;
    input.text = text;
    void *field = key_field(key, object);
    bool stored = setting_read(key->type, &input, field);
    if (stored && (key->flags & KEY_POSITIVE) && *(uint64_t *)field == 0) {
        input_refuse(&input, "must be above 0 (the default is %s)", key->default_text);
        stored = false;
    }
    buf_add(why, buf_span(&input.why));
    buf_free(&input.why);
    return stored;
}

unsigned loader_line(const struct loader *loader, const char *key_name)
{
    return loader->lines[key_index(key_find(span_of(key_name)))];
}

unsigned loader_line_in(const struct loader *loader, enum section_kind kind, const char *key_name)
{
    return loader->lines[key_index(key_find_in(kind, span_of(key_name)))];
}

struct section *loader_add_section(struct loader *loader, struct strings names, unsigned line)
{
    struct config *config = loader->config;
    config->sections =
        xrealloc(config->sections, (config->section_count + 1) * sizeof *config->sections);
    struct section *section = &config->sections[config->section_count++];
    *section = (struct section){.names = names, .line = line};
    return section;
}
