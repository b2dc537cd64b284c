/* The built-in failure patterns are compiled once, however many threads use them. */
#include <pcre2.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tests/unit/normalize/answers.h"

#define THREADS 4

static atomic_int compilations;

/* The linker's --wrap sends the normalizer's calls of pcre2_compile() here. */
pcre2_code *real_compile(PCRE2_SPTR source, size_t size, uint32_t options, int *error,
                         size_t *offset,
                         pcre2_compile_context *context) __asm__("__real_pcre2_compile_8");
pcre2_code *counted_compile(PCRE2_SPTR source, size_t size, uint32_t options, int *error,
                            size_t *offset,
                            pcre2_compile_context *context) __asm__("__wrap_pcre2_compile_8");

__attribute__((used)) pcre2_code *counted_compile(PCRE2_SPTR source, size_t size, uint32_t options,
                                                  int *error, size_t *offset,
                                                  pcre2_compile_context *context)
{
    compilations++;
    return real_compile(source, size, options, error, offset, context);
}

static void *find_code(void *code)
{
    struct normalized normalized;
    normalize_body(&normalized, SPAN("Error: the node is unavailable"), 200, &DEFAULT_RULES);
    *(int *)code = normalized.answer.code;
    normalized_free(&normalized);
    return NULL;
}

UNIT(compiles_once)
{
    pthread_t threads[THREADS];
    int codes[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, find_code, &codes[i]), 0);
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(codes[i], 503);
    }
    int first = compilations;
    assert_true(first > 0);
    find_code(&codes[0]);
    assert_int_equal(compilations, first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(compiles_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
