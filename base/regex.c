#include "base/regex.h"

#include <assert.h>
#include <pcre2.h>
#include <time.h>

enum { HEAP_LIMIT_KB = 16384, CALLOUTS_PER_CLOCK_READ = 4096 };

struct regex {
    pcre2_code *code;
};

struct regex_matcher {
    const pcre2_code *code;
    pcre2_match_data *data;
    pcre2_match_context *context;
    size_t steps_left, position, callouts;
    int64_t deadline_ms; /* of this thread's CPU time; 0 until the clock is first read */
};

struct regex *regex_new(struct span source, struct regex_error *error)
{
    int number;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)(source.n > 0 ? source.p : ""), source.n,
                                     PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_AUTO_CALLOUT,
                                     &number, &error->offset, NULL);
    if (code == NULL) {
        pcre2_get_error_message(number, (PCRE2_UCHAR *)error->message, sizeof error->message);
        return NULL;
    }
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* if it fails, it is interpreted */
    struct regex *regex = xmalloc(sizeof *regex);
    regex->code = code;
    return regex;
}

void regex_free(struct regex *regex)
{
    if (regex != NULL)
        pcre2_code_free(regex->code);
    free(regex);
}

/* An item that runs far and then fails, such as a{60000}, shows in no count of steps. */
static bool out_of_time(struct regex_matcher *m)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    int64_t ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (m->deadline_ms == 0)
        m->deadline_ms = ms + REGEX_SECONDS_MAX * 1000;
    return ms > m->deadline_ms;
}

/*
 * PCRE2's own match limit starts anew at each place in the subject, and does not count the bytes
 * that a repeat runs over, so `\w+\d` stays within it and still takes quadratic time. This is
 * called before each item of the pattern, and charges for both.
 */
static int on_step(pcre2_callout_block *step, void *context)
{
    struct regex_matcher *m = context;
    size_t now = step->current_position;
    size_t cost = 1 + (now > m->position ? now - m->position : 0);
    if (cost > m->steps_left || (++m->callouts % CALLOUTS_PER_CLOCK_READ == 0 && out_of_time(m)))
        return PCRE2_ERROR_MATCHLIMIT;
    m->steps_left -= cost;
    m->position = now;
    return 0;
}

struct regex_matcher *regex_matcher_new(const struct regex *regex, size_t steps)
{
    struct regex_matcher *m = xmalloc(sizeof *m);
    *m = (struct regex_matcher){.code = regex->code,
                                .data = pcre2_match_data_create(1, NULL),
                                .context = pcre2_match_context_create(NULL),
                                .steps_left = steps};
    assert(m->data != NULL && m->context != NULL);
    pcre2_set_callout(m->context, on_step, m);
    pcre2_set_heap_limit(m->context, HEAP_LIMIT_KB);
    return m;
}

void regex_matcher_free(struct regex_matcher *matcher)
{
    pcre2_match_context_free(matcher->context);
    pcre2_match_data_free(matcher->data);
    free(matcher);
}

enum match regex_find(struct regex_matcher *m, struct span subject, size_t from, struct span *found)
{
    const char *text = subject.n > 0 ? subject.p : "";
    m->position = from;
    int result = pcre2_match(m->code, (PCRE2_SPTR)text, subject.n, from, 0, m->data, m->context);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) /* 32 KB, where the interpreter has the heap */
        result = pcre2_match(m->code, (PCRE2_SPTR)text, subject.n, from, PCRE2_NO_JIT, m->data,
                             m->context);
    if (result < 0)
        return result == PCRE2_ERROR_NOMATCH ? MATCH_NO : MATCH_GAVE_UP;
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(m->data);
    *found = span_between(text + ends[0], text + ends[1]);
    return MATCH_YES;
}

const char *regex_mark(const struct regex_matcher *matcher)
{
    return (const char *)pcre2_get_mark(matcher->data);
}
