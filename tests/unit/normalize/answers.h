/* Shorthand for the normalizer's tests. In expected JSON, ' stands for ". */
#pragma once

#include "normalize/normalize.h"
#include "tests/unit/unit.h"
#include "json/json.h"

static const struct normalize_rules DEFAULT_RULES = {.detect_errors = true};

/* The caller frees it. */
static inline char *requoted(const char *json)
{
    char *copy = xstrdup(json);
    for (char *p = copy; (p = strchr(p, '\'')) != NULL;)
        *p = '"';
    return copy;
}

static inline void assert_json_is(struct span actual, const char *json)
{
    char *expected = requoted(json);
    assert_span_is(actual, expected);
    free(expected);
}

static inline struct normalized of_body(struct span body)
{
    struct normalized normalized;
    normalize_body(&normalized, body, 200, &DEFAULT_RULES);
    assert_int_equal(js_parse(normalized.answer.payload, JS_STRICT, NULL).error, JS_OK);
    return normalized;
}

static inline void add_repeated(struct buf *out, const char *part, size_t times)
{
    while (times-- > 0)
        buf_add_string(out, part);
}
