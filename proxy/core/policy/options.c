#include "proxy/core/policy/options.h"

#include "json/json.h"

static bool set_max_tokens(struct call_options *options, struct span value)
{
    int64_t number;
    struct js_scan scan = js_parse(value, JS_STRICT, NULL);
    if (!js_to_int(scan.value, &number) || number < 0)
        return false;
    options->max_tokens = (uint64_t)number;
    return options->has_max_tokens = true;
}

static bool set_format(struct call_options *options, struct span value)
{
    options->raw = span_is_nocase(value, "raw");
    return options->has_format = options->raw || view_format_find(value, &options->format);
}

static bool set_refresh(struct call_options *options, struct span value)
{
    static const char *const words[] = {"false", "0", "off", "no", "true", "1", "on", "yes", ""};
    for (size_t i = 0; i < COUNT(words); i++) {
        if (span_is_nocase(value, words[i])) {
            options->refresh = i >= 4;
            return true;
        }
    }
    return false;
}

bool call_option_set(struct call_options *options, struct span name, struct span value,
                     struct buf *why)
{
    static const struct {
        const char *name, *takes;
        bool (*set)(struct call_options *options, struct span value);
    } table[] = {
        {"max_tokens", "a whole number, or 0 for no limit", set_max_tokens},
        {"format", VIEW_FORMAT_NAMES ", or raw for the upstream's own result", set_format},
        {"refresh", "true or false", set_refresh},
    };
    if (span_is(name, "query")) {
        options->query = value; /* the pipeline checks it */
        return true;
    }
    if (span_is(name, "model_type"))
        return options->has_model = model_find(value, &options->model, why);
    for (size_t i = 0; i < COUNT(table); i++) {
        if (!span_is(name, table[i].name))
            continue;
        if (table[i].set(options, value))
            return true;
        buf_printf(why, "the option %s takes %s", table[i].name, table[i].takes);
        return false;
    }
    buf_printf(why,
               "\"%.*s\" is no option; they are model_type, max_tokens, format, query and refresh",
               SPAN_ARG(name));
    return false;
}
