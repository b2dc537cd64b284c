/* The admission queue before simulated servers, on a clock that moves in ticks. */
#include <sys/param.h>

#include "base/alloc.h"
#include "proxy/upstream/queue/admission.h"
#include "tests/unit/unit.h"

enum {
    CALLS_MAX = 16384,
    WIDE = 1024,
    NEVER = 1 << 30,
    TICK_MS = ADMISSION_REVIEW_MS,
    DEFAULT_MS = 600000
};

struct simulated_call {
    struct queue_entry entry;
    uint64_t work_ms, leaves_ms, answer_ms;
    size_t worker;
    bool skips_line;
};

struct tally {
    unsigned answered, late, refused;
    uint64_t longest_hold_ms;
};

static struct world {
    struct admission admission;
    uint64_t slots, now_ms, timeout_ms, seed;
    uint64_t patience_ms;   /* after which a caller gives up; the queue is not told */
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

static void on_start(struct queue_entry *entry)
{
    struct simulated_call *call = CONTAINER_OF(entry, struct simulated_call, entry);
    call->worker = choose_worker();
    uint64_t *worker = &world.free_ms[call->worker];
    if (call->skips_line)
        call->answer_ms = world.now_ms + call->work_ms;
    else
        call->answer_ms = *worker = MAX(*worker, world.now_ms) + call->work_ms;
    world.tally.longest_hold_ms =
        MAX(world.tally.longest_hold_ms, world.now_ms - entry->entered_ms);
}

static void on_refuse(struct queue_entry *entry, bool is_full)
{
    (void)entry, (void)is_full;
    world.tally.refused++;
}

static void on_drop(struct queue_entry *entry)
{
    (void)entry;
}

static void end(void)
{
    world.admission.max_running = 0;
    for (size_t i = world.count; i-- > world.first;)
        admission_leave(&world.admission, &world.calls[i].entry, 0);
    admission_free(&world.admission);
}

static void begin(size_t workers, uint64_t timeout_ms)
{
    static const struct admission_hooks hooks = {on_start, on_refuse, on_drop};
    end();
    memset(&world, 0, sizeof world);
    world.now_ms = 1000;
    world.timeout_ms = world.patience_ms = timeout_ms;
    world.workers = workers;
    admission_init(&world.admission, &hooks);
    world.admission.max_running = 256;
    world.admission.max_queued = 1024;
    world.admission.max_overdue = 256;
}

static struct simulated_call *call_with(uint64_t tool, uint64_t work_ms, bool skips_line)
{
    assert_true(world.count < CALLS_MAX);
    struct simulated_call *call = &world.calls[world.count++];
    *call = (struct simulated_call){{0, world.now_ms + world.timeout_ms, &world.slots},
                                    work_ms,
                                    world.now_ms + world.patience_ms,
                                    .skips_line = skips_line};
    admission_enter(&world.admission, &call->entry, 0, (struct span){(char *)&tool, sizeof tool},
                    world.now_ms);
    return call;
}

static void advance(struct simulated_call *call)
{
    struct queue_entry *entry = &call->entry;
    bool is_awaited = entry->state == ENTRY_QUEUED || entry->state == ENTRY_RUNNING;
    if (entry->state >= ENTRY_RUNNING && call->answer_ms <= world.now_ms) {
        world.tally.answered += is_awaited;
        admission_answered(entry, world.now_ms);
        admission_leave(&world.admission, entry, world.now_ms);
    } else if (is_awaited && call->leaves_ms <= world.now_ms) {
        world.tally.late++;
        admission_given_up(entry, world.now_ms);
        if (entry->state == ENTRY_QUEUED || world.cancels)
            admission_leave(&world.admission, entry, world.now_ms);
        else
            admission_overdue(&world.admission, entry, world.now_ms);
    }
}

static void pass(uint64_t ms)
{
    for (uint64_t end_ms = world.now_ms + ms; world.now_ms < end_ms;) {
        world.now_ms += TICK_MS;
        while (world.first < world.count && world.calls[world.first].entry.state == ENTRY_OUTSIDE)
            world.first++;
        for (size_t i = world.first; i < world.count; i++)
            advance(&world.calls[i]);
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
    uint64_t tool = random_below(&world.seed, MAX(load.tools, 1));
    uint64_t extra_ms = random_below(&world.seed, 2 * load.spread_ms + 1);
    call_with(tool, load.mean_ms - load.spread_ms + extra_ms, false);
}

static void calls(unsigned count, uint64_t tool, uint64_t work_ms, bool skips_line)
{
    while (count-- > 0)
        call_with(tool, work_ms, skips_line);
}

/* Lets every call end, and checks that each was answered. Returns how long that took. */
static uint64_t finish(void)
{
    uint64_t start_ms = world.now_ms;
    while (world.first < world.count)
        pass(TICK_MS);
    assert_int_equal(world.tally.refused + world.tally.late, 0);
    return world.now_ms - TICK_MS - start_ms;
}

static struct tally stream(struct load load, double per_second, uint64_t ms)
{
    uint64_t made = 0;
    for (uint64_t i = 0; i < ms; i += TICK_MS, pass(TICK_MS))
        for (; (double)made <= (double)i * per_second / 1000; made++)
            call(load);
    return take_tally();
}

/* Checks the share of the server's capacity that ends in successes, over 30 s of threefold load. */
static void assert_useful(struct load load, uint64_t warm_up_ms, double least)
{
    double capacity = (double)world.workers * 1000 / (double)load.mean_ms;
    stream(load, 3 * capacity, warm_up_ms);
    double share = stream(load, 3 * capacity, 30000).answered / (capacity * 30);
    print_message("%zu workers%s, %u +- %u ms, %u tools, timeout %u s%s: %.0f%%\n", world.workers,
                  world.is_pool ? " in a pool" : "", (unsigned)load.mean_ms,
                  (unsigned)load.spread_ms, MAX(load.tools, 1), (unsigned)(world.timeout_ms / 1000),
                  world.cancels ? ", hanging up" : "", 100 * share);
    assert_true(share >= least);
}

static const struct load blocking_loads[] = {{50}, {50, 40}, {20, 10}, {200}, {50, 10, 4}};

UNIT(an_overloaded_server_stays_useful_from_the_start)
{
    for (size_t i = 0; i < COUNT(blocking_loads); i++) {
        for (size_t variant = 0; variant < 2; variant++) {
            begin(1, 2000);
            world.cancels = variant;
            assert_useful(blocking_loads[i], 0, 0.9);
        }
    }
}

UNIT(so_do_several_workers_or_children)
{
    for (size_t variant = 0; variant < 4; variant++) {
        begin(4, 2000);
        world.is_pool = variant & 1;
        assert_useful((struct load){200, variant & 2 ? 100 : 0}, 0, 0.9);
    }
}

UNIT(so_does_one_with_many_tools_or_long_calls_once_calls_have_timed_out)
{
    static const struct load loads[] = {{50, 10, 20}, {500}};
    for (size_t i = 0; i < COUNT(loads); i++) {
        begin(1, 2000);
        assert_useful(loads[i], 20000, 0.9);
    }
    begin(1, 2000);
    assert_useful((struct load){400, 200}, 20000, 0.8);
}

UNIT(so_does_one_whose_callers_give_up_by_themselves)
{
    for (size_t i = 0; i < COUNT(blocking_loads); i++) {
        for (size_t variant = 0; variant < 4; variant++) {
            begin(1, DEFAULT_MS);
            world.patience_ms = 2000;
            world.cancels = variant & 1;
            assert_useful(blocking_loads[i], variant & 2 ? 20000 : 0, 0.9);
        }
    }
}

UNIT(with_the_default_timeout_no_call_waits_here_for_a_server_that_has_no_line)
{
    static const struct load loads[] = {{1000}, {500, 450}, {1500, 100}, {5000, 4000}};
    for (size_t i = 0; i < COUNT(loads); i++) {
        begin(WIDE, DEFAULT_MS);
        stream((struct load){20}, 100, 500);
        assert_int_equal(stream(loads[i], 20, 20000).longest_hold_ms, 0);
        finish();
    }
}

UNIT(a_change_of_speed_is_followed)
{
    begin(1, 2000);
    assert_useful((struct load){50}, 0, 0.9);
    assert_useful((struct load){250}, 10000, 0.9);
    assert_useful((struct load){50}, 3000, 0.9);
    pass(3000);
    take_tally();
    stream((struct load){50}, 18, 5000);
    finish();
}

UNIT(a_server_that_runs_calls_side_by_side_loses_no_call)
{
    static const struct load loads[] = {{1000},      {50},        {500, 450},
                                        {1500, 100}, {1000, 500}, {300, 200, 10}};
    for (uint64_t seed = 0; seed < 5; seed++) {
        for (size_t i = 0; i < COUNT(loads); i++) {
            begin(WIDE, 2000);
            world.seed = seed;
            stream((struct load){20}, 100, 500);
            struct tally tally = stream(loads[i], 10 + 20 * (double)seed, 10000);
            if (tally.refused + tally.late > 0)
                fail_msg("seed %u, load %zu: %u answered, %u refused, %u late", (unsigned)seed, i,
                         tally.answered, tally.refused, tally.late);
        }
    }
}

UNIT(no_call_is_refused_or_held_for_what_earlier_ones_took)
{
    enum { COMPUTES, WAITS };
    begin(1, DEFAULT_MS);
    calls(1, WAITS, 120000, true);
    assert_int_equal(finish(), 120000);

    calls(10, COMPUTES, 10, false);
    finish();
    calls(10, WAITS, 10000, true);
    assert_int_equal(finish(), 10000);

    calls(20, COMPUTES, 10, false);
    finish();
    calls(50, WAITS, 2000, true);
    assert_int_equal(finish(), 2000);

    calls(1, WAITS, 20000, true);
    finish();
    calls(200, WAITS, 100, true);
    assert_int_equal(finish(), 100);

    calls(200, WAITS, 15000, true);
    assert_int_equal(finish(), 15000);
}

UNIT(slow_tools_leave_slots_for_the_others)
{
    for (unsigned tools = 1; tools <= 8; tools++) {
        begin(WIDE, DEFAULT_MS);
        for (unsigned tool = 1; tool <= tools; tool++)
            calls(600 / tools, tool, 20000, true);
        assert_int_equal(call_with(0, 10, true)->entry.state, ENTRY_RUNNING);
        finish();
    }
}

UNIT(a_tool_that_has_hung_is_tried_again_at_once)
{
    begin(WIDE, 10000);
    for (int i = 0; i < 300; i++, pass(100))
        call_with(0, NEVER, true);
    stream((struct load){10}, 10, 2000);
    assert_true(stream((struct load){10}, 10, 2000).answered >= 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overloaded_server_stays_useful_from_the_start),
        cmocka_unit_test(so_do_several_workers_or_children),
        cmocka_unit_test(so_does_one_with_many_tools_or_long_calls_once_calls_have_timed_out),
        cmocka_unit_test(so_does_one_whose_callers_give_up_by_themselves),
        cmocka_unit_test(with_the_default_timeout_no_call_waits_here_for_a_server_that_has_no_line),
        cmocka_unit_test(a_change_of_speed_is_followed),
        cmocka_unit_test(a_server_that_runs_calls_side_by_side_loses_no_call),
        cmocka_unit_test(no_call_is_refused_or_held_for_what_earlier_ones_took),
        cmocka_unit_test(slow_tools_leave_slots_for_the_others),
        cmocka_unit_test(a_tool_that_has_hung_is_tried_again_at_once),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    end();
    return failures;
}
