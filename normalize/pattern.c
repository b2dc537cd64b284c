#include "normalize/pattern.h"

#include <assert.h>
#include <pthread.h>

#define STEPS_BASE 1000000
#define STEPS_PER_BYTE 32

static struct regex *pattern_new(const char *source, struct buf *why)
{
    struct regex_error error;
    struct regex *regex = regex_new(span_of(source), &error);
    if (regex == NULL)
        buf_printf(why, "%s at offset %zu", error.message, error.offset);
    return regex;
}

bool patterns_add(struct patterns *patterns, const char *source, struct buf *why)
{
    struct regex *regex = pattern_new(source, why);
    if (regex == NULL)
        return false;
    patterns->items = xrealloc(patterns->items, (patterns->count + 1) * sizeof(struct regex *));
    patterns->items[patterns->count++] = regex;
    return true;
}

void patterns_free(struct patterns *patterns)
{
    for (size_t i = 0; i < patterns->count; i++)
        regex_free(patterns->items[i]);
    free(patterns->items);
    *patterns = (struct patterns){0};
}

static enum match pattern_match(const struct regex *regex, struct span subject, const char **mark)
{
    struct regex_matcher *matcher =
        regex_matcher_new(regex, STEPS_BASE + STEPS_PER_BYTE * subject.n);
    enum match match = regex_match(matcher, subject);
    if (match == MATCH_YES && mark != NULL)
        *mark = regex_mark(matcher);
    regex_matcher_free(matcher);
    return match;
}

enum match patterns_match(const struct patterns *patterns, struct span subject)
{
    return patterns_match_mark(patterns, subject, NULL);
}

enum match patterns_match_mark(const struct patterns *patterns, struct span subject,
                               const char **mark)
{
    enum match best = MATCH_NO;
    for (size_t i = 0; i < patterns->count && best != MATCH_YES; i++) {
        enum match match = pattern_match(patterns->items[i], subject, mark);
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
    return pattern_match(builtin->compiled, subject, NULL) == MATCH_YES;
}
