/* Loads a configuration from text, as the file "etc/f". */
#pragma once

#include "tests/unit/unit.h"

#include "config/rule.h"

#define WORDS(...) ((char *const[]){__VA_ARGS__, NULL})

struct source {
    const char *text;
    char *const *environment;
    struct config_flags flags;
};

static inline bool refuse_the_word_bad(const char *value, struct buf *why)
{
    buf_add_string(why, "it is bad");
    return strcmp(value, "bad") != 0;
}

static const struct config_checks checks = {refuse_the_word_bad, refuse_the_word_bad,
                                            refuse_the_word_bad, refuse_the_word_bad};

static inline struct config *try_source(struct source source, struct buf *errors)
{
    source.flags.file = "etc/f";
    return config_parse(span_of(source.text), &source.flags, source.environment, &checks, errors);
}

static inline struct config *load_source(struct source source)
{
    struct buf errors = {0};
    struct config *config = try_source(source, &errors);
    assert_span_is(buf_span(&errors), "");
    return config;
}

#define LOAD(...) load_source((struct source){__VA_ARGS__})

/* `expected` has the items between bars. */
static inline void assert_list_is(const struct strings *list, const char *expected)
{
    struct buf text = {0};
    for (size_t i = 0; i < list->count; i++)
        buf_printf(&text, "%s%s", i > 0 ? "|" : "", list->items[i]);
    assert_span_is(buf_span(&text), expected);
    buf_free(&text);
}
