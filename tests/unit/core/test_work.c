/* The real worker pool. */
#include "tests/unit/unit.h"

#include <semaphore.h>
#include <uv.h>

#include "proxy/loop/work.h"

static sem_t gate;
static unsigned finished;

static void wait_at_gate(void *context)
{
    (void)context;
    while (sem_wait(&gate) != 0)
        continue;
}

static void do_nothing(void *context)
{
    (void)context;
}

static void count(void *context)
{
    (void)context;
    finished++;
}

static void finish_one_of(size_t size)
{
    unsigned before = finished;
    work_run(size, do_nothing, count, NULL);
    while (finished == before)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}

/* Were a job to queue behind the blocked ones, this would never end. */
UNIT(smaller_jobs_finish_while_any_number_of_larger_ones_block)
{
    enum { EACH = 16 };
    sem_init(&gate, 0, 0);
    for (int i = 0; i < EACH; i++)
        work_run(30 << 20, wait_at_gate, count, NULL);
    finish_one_of(1 << 20);
    for (int i = 0; i < EACH; i++)
        work_run(1 << 20, wait_at_gate, count, NULL);
    finish_one_of(50 << 10);
    assert_int_equal(finished, 2);

    for (int i = 0; i < 2 * EACH; i++)
        sem_post(&gate);
    work_finish();
    assert_int_equal(finished, 2 + 2 * EACH);
    assert_int_equal(uv_loop_close(uv_default_loop()), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(smaller_jobs_finish_while_any_number_of_larger_ones_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
