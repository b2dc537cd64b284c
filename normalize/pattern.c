#include "normalize/pattern.h"

#include <assert.h>
#include <pcre2.h>
#include <pthread.h>

#define STEPS_BASE 1000000
#define STEPS_PER_BYTE 32
#define HEAP_LIMIT_KB 16384

struct pattern {
    pcre2_code *code;
};

struct match_budget {
    size_t left, position;
};

struct pattern *pattern_new(const char *source, struct buf *why)
{
    int error;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED,
                                     PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_AUTO_CALLOUT,
                                     &error, &offset, NULL);
    if (code == NULL) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(error, message, sizeof message);
        buf_printf(why, "%s at offset %zu", (const char *)message, offset);
        return NULL;
    }
    struct pattern *pattern = xmalloc(sizeof *pattern);
    pattern->code = code;
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* if this fails, the pattern is interpreted */
    return pattern;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern != NULL)
        pcre2_code_free(pattern->code);
    free(pattern);
}

/*
 * PCRE2's own match limit starts anew at each place in the subject, and does not count the bytes
 * that a repeat runs over, so `\w+\d` stays within it and still takes quadratic time. This is
 * called before each item of the pattern, and charges for both.
 */
static int on_step(pcre2_callout_block *step, void *context)
{
    struct match_budget *match_budget = context;
    size_t now = step->current_position;
    size_t cost = 1 + (now > match_budget->position ? now - match_budget->position : 0);
    if (cost > match_budget->left)
        return PCRE2_ERROR_MATCHLIMIT;
    match_budget->left -= cost;
    match_budget->position = now;
    return 0;
}

enum match pattern_match(const struct pattern *pattern, struct span subject)
{
    struct match_budget match_budget = {.left = STEPS_BASE + STEPS_PER_BYTE * subject.n};
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    assert(data != NULL && context != NULL);
    pcre2_set_callout(context, on_step, &match_budget);
    pcre2_set_heap_limit(context, HEAP_LIMIT_KB);
    PCRE2_SPTR text = (PCRE2_SPTR)(subject.n > 0 ? subject.p : "");
    int result = pcre2_match(pattern->code, text, subject.n, 0, 0, data, context);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) /* the JIT stack is 32 KB; retry on the heap */
        result = pcre2_match(pattern->code, text, subject.n, 0, PCRE2_NO_JIT, data, context);
    pcre2_match_context_free(context);
    pcre2_match_data_free(data);
    return result >= 0 ? MATCH_YES : result == PCRE2_ERROR_NOMATCH ? MATCH_NO : MATCH_GAVE_UP;
}

enum match patterns_match(const struct patterns *patterns, struct span subject)
{
    enum match best = MATCH_NO;
    for (size_t i = 0; i < patterns->count && best != MATCH_YES; i++) {
        enum match match = pattern_match(patterns->items[i], subject);
        best = match > best ? match : best;
    }
    return best;
}

bool builtin_matches(struct builtin_pattern *builtin, struct span subject)
{
    static pthread_mutex_t compiling = PTHREAD_MUTEX_INITIALIZER;
    if (builtin->compiled == NULL) {
        struct buf why = {0};
        pthread_mutex_lock(&compiling);
        if (builtin->compiled == NULL)
            builtin->compiled = pattern_new(builtin->source, &why);
        pthread_mutex_unlock(&compiling);
        assert(why.n == 0);
    }
    subject.n = subject.n < BUILTIN_SUBJECT_MAX ? subject.n : BUILTIN_SUBJECT_MAX;
    return pattern_match(builtin->compiled, subject) == MATCH_YES;
}
