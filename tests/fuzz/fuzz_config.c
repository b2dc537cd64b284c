/* Any bytes give either a configuration whose rules resolve, or messages that each name a line. */
#include <assert.h>

#include "config/rule.h"
#include "tests/fuzz/fuzz.h"

static bool has_no_bang(const char *value, struct buf *why)
{
    buf_add_string(why, "it has a bang");
    return strchr(value, '!') == NULL;
}

static void resolve(void *context, const char *name, unsigned line)
{
    struct rule rule;
    struct buf text = {0};
    rule_resolve(&rule, context, name, line % 2 == 0);
    rule_describe(&text, &rule);
    for (size_t i = 0; i < rule.path.count; i++)
        assert(rule_endpoint_at(context, span_of(rule.path.items[i])) != NULL);
    buf_free(&text);
    rule_free(&rule);
}

/* That key would have the loader open whatever file the fuzzer names. */
static bool opens_a_file(struct span text)
{
    for (; text.n > 0; text = span_after(text, 1))
        if (span_starts_nocase(text, "api_key_file"))
            return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct config_checks checks = {has_no_bang, has_no_bang, has_no_bang, has_no_bang};
    char *const environment[] = {"HOME=/home/u", "EMPTY=", "WORDS=a 'b", "LINES=a\r\nb: c", NULL};
    struct span text = {(const char *)data, size};
    if (opens_a_file(text))
        return 0;

    struct buf errors = {0};
    struct config *config =
        config_parse(text, &(struct config_flags){.file = "f"}, environment, &checks, &errors);
    assert((config == NULL) == (errors.n > 0));
    for (struct span rest = buf_span(&errors); rest.n > 0;)
        assert(span_starts(span_cut(&rest, '\n'), "f:"));
    if (config != NULL) {
        rule_each_name(config, resolve, config);
        config_restart_keys(config, config, &errors);
        assert(errors.n == 0);
    }
    config_free(config);
    buf_free(&errors);
    return 0;
}
