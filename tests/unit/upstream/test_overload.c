/* The admission queue before simulated servers, on a clock that moves a millisecond at a time. */
#include <sys/param.h>

#include "base/alloc.h"
#include "proxy/upstream/queue/admission.h"
#include "tests/unit/unit.h"

enum { CALLS_MAX = 16384, WIDE = 1024, NEVER = 1 << 30 };

struct simulated_call {
    struct ticket ticket;
    uint64_t work_ms, answer_ms;
    size_t worker;
    bool skips_line;
};

struct tally {
    unsigned answered, late, refused;
    uint64_t slowest_refusal_ms, longest_hold_ms;
};

static struct world {
    struct admission admission;
    struct pace *pace;
    uint64_t now_ms, timeout_ms, seed;
    uint64_t free_ms[WIDE]; /* when each of the server's workers has finished what it was sent */
    size_t workers;
    bool is_pool;
    bool cancels; /* a call that times out is hung up on, though the server still runs it */
    struct simulated_call calls[CALLS_MAX];
    size_t first, count;
    struct tally tally;
} world;

/* A server's next free worker takes a call. In a pool it goes to the child with the fewest. */
static size_t choose_worker(void)
{
    uint64_t calls[WIDE] = {0};
    for (size_t i = world.first; world.is_pool && i < world.count; i++)
        calls[world.calls[i].worker] += world.calls[i].answer_ms > world.now_ms;
    const uint64_t *loads = world.is_pool ? calls : world.free_ms;
    size_t best = 0;
    for (size_t i = 1; i < world.workers; i++)
        best = loads[i] < loads[best] ? i : best;
    return best;
}

static void on_start(struct ticket *ticket)
{
    struct simulated_call *call = CONTAINER_OF(ticket, struct simulated_call, ticket);
    call->worker = choose_worker();
    uint64_t *worker = &world.free_ms[call->worker];
    if (call->skips_line)
        call->answer_ms = world.now_ms + call->work_ms;
    else
        call->answer_ms = *worker = MAX(*worker, world.now_ms) + call->work_ms;
    world.tally.longest_hold_ms =
        MAX(world.tally.longest_hold_ms, world.now_ms - ticket->timing.entered_ms);
}

static void on_refuse(struct ticket *ticket, enum refusal why, uint64_t retry_after_ms)
{
    (void)why, (void)retry_after_ms;
    world.tally.refused++;
    world.tally.slowest_refusal_ms =
        MAX(world.tally.slowest_refusal_ms, world.now_ms - ticket->timing.entered_ms);
}

static void on_drop(struct ticket *ticket)
{
    (void)ticket;
}

static void begin(size_t workers, uint64_t timeout_ms)
{
    static const struct admission_hooks hooks = {on_start, on_refuse, on_drop};
    pace_free(world.pace);
    memset(&world, 0, sizeof world);
    world.pace = pace_new(1);
    world.now_ms = 1000;
    world.timeout_ms = timeout_ms;
    world.workers = workers;
    admission_init(&world.admission, &hooks);
    world.admission.max_running = 64;
    world.admission.max_queued = 1024;
    world.admission.max_overdue = 256;
}

static struct simulated_call *call_with(const char *tool, uint64_t work_ms, bool skips_line)
{
    assert_true(world.count < CALLS_MAX);
    struct simulated_call *call = &world.calls[world.count++];
    *call = (struct simulated_call){.work_ms = work_ms, .skips_line = skips_line};
    call->ticket.timing = (struct paced_call){world.pace, pace_tool(world.pace, span_of(tool)),
                                              world.now_ms + world.timeout_ms};
    admission_enter(&world.admission, &call->ticket, world.now_ms);
    return call;
}

static void advance(struct simulated_call *call)
{
    struct ticket *ticket = &call->ticket;
    if (ticket->state >= TICKET_RUNNING && call->answer_ms <= world.now_ms) {
        world.tally.answered += ticket->state == TICKET_RUNNING;
        pace_leave(&ticket->timing, true, world.now_ms);
        admission_leave(&world.admission, ticket, world.now_ms);
    } else if (ticket->state == TICKET_RUNNING && ticket->timing.deadline_ms <= world.now_ms) {
        world.tally.late++;
        admission_overdue(&world.admission, ticket, world.now_ms);
        if (world.cancels)
            admission_leave(&world.admission, ticket, world.now_ms);
    }
}

static void pass(uint64_t ms)
{
    while (ms-- > 0) {
        world.now_ms++;
        while (world.first < world.count && world.calls[world.first].ticket.state == TICKET_NONE)
            world.first++;
        for (size_t i = world.first; i < world.count; i++)
            advance(&world.calls[i]);
        if (world.now_ms % 10 == 0)
            admission_review(&world.admission, world.now_ms);
    }
}

static struct tally take_tally(void)
{
    struct tally tally = world.tally;
    world.tally = (struct tally){0};
    return tally;
}

/* Calls that each take `mean_ms`, give or take `spread_ms`. */
struct load {
    uint64_t mean_ms, spread_ms;
    unsigned tools;
};

static void call(struct load load)
{
    char tool[2] = {(char)('a' + random_below(&world.seed, MAX(load.tools, 1)))};
    uint64_t extra_ms = random_below(&world.seed, 2 * load.spread_ms + 1);
    call_with(tool, load.mean_ms - load.spread_ms + extra_ms, false);
}

static struct tally burst(struct load load, unsigned count)
{
    while (count-- > 0)
        call(load);
    pass(world.timeout_ms + 1);
    return take_tally();
}

static struct tally stream(struct load load, double per_second, uint64_t ms)
{
    uint64_t made = 0;
    for (uint64_t i = 0; i < ms; i++, pass(1))
        for (; (double)made <= (double)i * per_second / 1000; made++)
            call(load);
    return take_tally();
}

static void assert_useful(struct load load, double overload, uint64_t warm_up_ms)
{
    double capacity = (double)world.workers * 1000 / (double)load.mean_ms;
    stream(load, overload * capacity, warm_up_ms);
    struct tally tally = stream(load, overload * capacity, 10000);
    if (tally.answered < 0.85 * capacity * 10)
        fail_msg("%zu workers, %u ms, %u tools, %.1f times: %u of %.0f answered, %u late",
                 world.workers, (unsigned)load.mean_ms, load.tools, overload, tally.answered,
                 capacity * 10, tally.late);
}

UNIT(an_overloaded_server_stays_useful)
{
    static const struct load loads[] = {{50}, {50, 40}, {50, 10, 20}, {200}, {20, 5}};
    for (size_t i = 0; i < COUNT(loads); i++) {
        for (size_t variant = 0; variant < 8; variant++) {
            begin(variant & 1 && loads[i].mean_ms >= 50 ? 4 : 1, 2000);
            world.cancels = variant & 2;
            assert_useful(loads[i], variant & 4 ? 5 : 1.5, 4000);
        }
    }
}

UNIT(so_does_one_whose_calls_take_a_quarter_of_the_timeout)
{
    static const struct load loads[] = {{300}, {400}, {500}};
    for (size_t i = 0; i < COUNT(loads); i++) {
        for (size_t variant = 0; variant < 8; variant++) {
            begin(variant & 1 ? 4 : 1, 2000);
            world.cancels = variant & 2;
            assert_useful(loads[i], variant & 4 ? 5 : 1.5, 4000);
        }
    }
}

UNIT(so_does_a_pool_although_its_answers_come_out_of_order)
{
    for (size_t children = 2; children <= 8; children *= 2) {
        for (size_t variant = 0; variant < 4; variant++) {
            begin(children, 2000);
            pace_free(world.pace);
            world.pace = pace_new(children);
            world.is_pool = true;
            assert_useful((struct load){300, variant & 1 ? 100 : 10}, variant & 2 ? 5 : 1.5, 4000);
        }
    }
}

UNIT(calls_that_take_much_of_the_timeout_are_learnt_from_timeouts)
{
    static const struct load loads[] = {{300}, {300, 100}, {500}, {1000}};
    for (size_t i = 0; i < COUNT(loads); i++) {
        for (size_t variant = 0; variant < 8; variant++) {
            begin(variant & 1 ? 4 : 1, 2000);
            world.cancels = variant & 2;
            assert_useful(loads[i], variant & 4 ? 5 : 1.5, 30000);
        }
    }
}

UNIT(the_default_timeout_is_kept_too)
{
    begin(1, 50000);
    assert_useful((struct load){500, 100}, 5, 70000);
}

UNIT(a_change_of_pace_is_followed)
{
    for (int cancels = 0; cancels < 2; cancels++) {
        begin(1, 2000);
        world.cancels = cancels;
        assert_useful((struct load){50}, 5, 0);
        assert_useful((struct load){250}, 5, 10000);
        assert_useful((struct load){50}, 1.5, 3000);
        pass(3000);
        take_tally();
        assert_int_equal(stream((struct load){50}, 18, 5000).refused, 0);
    }
}

UNIT(of_a_first_burst_the_surplus_is_refused_quickly_and_never_run)
{
    begin(1, 2000);
    struct tally tally = burst((struct load){50}, 200);
    assert_in_range(tally.answered, 34, 40);
    assert_int_equal(tally.late, 0);
    assert_int_equal(tally.answered + tally.refused, 200);
    assert_in_range(tally.slowest_refusal_ms, 0, 250);

    tally = burst((struct load){50}, 200);
    assert_in_range(tally.answered, 33, 40);
    assert_int_equal(tally.late + tally.slowest_refusal_ms, 0);
}

UNIT(a_server_that_runs_calls_side_by_side_is_not_held_back)
{
    static const struct load loads[] = {{1000}, {50}, {500, 450}, {1500, 100}, {300, 200, 10}};
    for (uint64_t seed = 0; seed < 10; seed++) {
        for (size_t i = 0; i < COUNT(loads); i++) {
            begin(WIDE, seed % 2 ? 2000 : 5000);
            world.seed = seed;
            stream(loads[i], 3, seed < 2 ? 0 : 10000);
            pass(2000);
            take_tally();
            struct tally first = burst(loads[i], 64), second = burst(loads[i], 64);
            if (first.answered + second.answered < 128 ||
                first.longest_hold_ms > (loads[i].spread_ms > 0 ? 500 : 250) ||
                second.longest_hold_ms > 0)
                fail_msg("seed %u, load %zu: %u and %u answered, held %u and %u ms", (unsigned)seed,
                         i, first.answered, second.answered, (unsigned)first.longest_hold_ms,
                         (unsigned)second.longest_hold_ms);
        }
    }
}

UNIT(when_max_concurrent_is_the_limit_its_slots_stay_useful)
{
    begin(WIDE, 2000);
    stream((struct load){500, 100}, 640, 4000);
    struct tally tally = stream((struct load){500, 100}, 640, 5000);
    assert_in_range(tally.answered, 600, 660);
}

UNIT(a_tool_that_overtakes_the_backlog_is_not_refused_for_it)
{
    begin(1, 2000);
    for (int i = 0; i < 300; i++) {
        stream((struct load){50}, 100, 20);
        const struct simulated_call *quick = call_with("quick", 1, true);
        if (i >= 150)
            assert_int_equal(quick->ticket.state, TICKET_RUNNING);
    }
}

UNIT(a_tool_that_hangs_leaves_slots_for_the_others)
{
    begin(WIDE, 1000);
    for (int i = 0; i < 1000; i++, pass(5))
        call_with("hangs", NEVER, true);
    assert_in_range(world.admission.running, 1, 8);
    call_with("healthy", 10, false);
    pass(200);
    assert_int_equal(world.tally.answered, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overloaded_server_stays_useful),
        cmocka_unit_test(so_does_one_whose_calls_take_a_quarter_of_the_timeout),
        cmocka_unit_test(so_does_a_pool_although_its_answers_come_out_of_order),
        cmocka_unit_test(calls_that_take_much_of_the_timeout_are_learnt_from_timeouts),
        cmocka_unit_test(the_default_timeout_is_kept_too),
        cmocka_unit_test(a_change_of_pace_is_followed),
        cmocka_unit_test(of_a_first_burst_the_surplus_is_refused_quickly_and_never_run),
        cmocka_unit_test(a_server_that_runs_calls_side_by_side_is_not_held_back),
        cmocka_unit_test(when_max_concurrent_is_the_limit_its_slots_stay_useful),
        cmocka_unit_test(a_tool_that_overtakes_the_backlog_is_not_refused_for_it),
        cmocka_unit_test(a_tool_that_hangs_leaves_slots_for_the_others),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    pace_free(world.pace);
    return failures;
}
