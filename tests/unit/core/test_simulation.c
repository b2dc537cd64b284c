/*
 * Many callers join, leave, time out, write and reload in a random order. Each has to be answered
 * exactly once, with the answer to its own question, and never with one from before a write that
 * had been answered when it asked. The sanitizer checks that nothing leaks. Together, the runs take
 * every transition of the call's and the flight's machines.
 *
 * `test_simulation SEED` repeats one run.
 */
#include <inttypes.h>
#include <stdio.h>

#include "proxy/core/flight/flight.h"
#include "tests/unit/core/rig.h"

enum { CALLERS = 40, KEYS = 3, STEPS = 4000, RUNS = 12, RUNS_MAX = 200 };

static const char *const configs[] = {
    "[endpoint get_*]\nttl = 5s\nstale_if_error = 1m\ntimeout = 2s\n"
    "[endpoint set_a]\ninvalidates = get_a\ntimeout = 2s\n",
    "[endpoint get_*]\nttl = 1s\nstale_while_revalidate = 3s\ntimeout = 1s\nmax_tokens = 900\n"
    "[endpoint set_a]\ninvalidates = get_*\n",
    "[watch tip]\nendpoint = get_tip\nhealth = on\nevery = 1s\n"
    "[endpoint get_*]\nttl = 1s\nstale_if_error = 1m\ntimeout = 5s\n"
    "[endpoint set_a]\ninvalidates = get_a\ntimeout = 1s\n",
    "[endpoint get_*]\nttl = 1s\nstale_if_error = 1m\n[endpoint set_a]\ninvalidates = get_a\n",
    "[endpoint get_b]\nttl = 1m\n[endpoint set_a]\ninvalidates = get_a\n",
};

static const char *const names[] = {"get_a",          "get_a",      "get_a", "get_b",
                                    "resources/read", "tools/list", "set_a"};

/* Calls that are refused on the way. */
static const struct {
    const char *name, *arguments;
    int code;
} mistakes[] = {
    {"get_a", "{\"key\":1,\"key\":2}", 400},
    {"proxy_read_more", "{\"cursor\":\"x\"}", 400},
    {"hidden", "{}", 404},
};

#define TOOLS                                                                                      \
    "{\"tools\":[{\"name\":\"get_a\"},{\"name\":\"get_b\"},{\"name\":\"get_tip\"},{\"name\":"      \
    "\"set_a\"}]}"

static unsigned taken[2][FLIGHT_STATES + CALL_STATES];

static void trace(bool is_flight, unsigned from, unsigned to)
{
    taken[is_flight][from] |= 1U << to;
}

/* Stands for a fleet: it makes some flights wait before they ask, and has an answer for some. */
struct other_proxy {
    struct feature feature;
    struct wait_queue flights;
};

static enum hook_result hold_flight(struct feature *feature, struct flight *flight)
{
    if (flight->leader == NULL || flight->request.started_us % 3 != 0)
        return HOOK_GO_ON;
    if (span_is(flight->request.method, "resources/read")) {
        struct buf result = {0};
        buf_printf(&result, "{\"name\":\"resources/read\",\"key\":%.*s}",
                   SPAN_ARG(js_get(flight->request.params, "key")));
        flight->response.owner = blob_take(&result);
        flight->response.parts[0] = flight->response.owner->bytes;
    }
    flight->wait.deadline_ms = UINT64_MAX;
    wait_queue_add(&((struct other_proxy *)feature)->flights, &flight->wait);
    return HOOK_WAIT;
}

static void free_other_proxy(struct feature *feature)
{
    wait_queue_free(&((struct other_proxy *)feature)->flights);
}

struct simulated_caller {
    struct client_call client;
    const char *name; /* NULL while the slot is free */
    int64_t key, least_version;
};

struct world {
    uint64_t seed;
    struct rig *rig;
    struct other_proxy *other;
    struct client limited;
    struct simulated_caller callers[CALLERS];
    int64_t version;           /* of get_a's data, which each set_a raises */
    int64_t confirmed_version; /* the newest that a caller of set_a has been told of */
    unsigned outcomes[OUTCOME_COUNT], timeouts;
};

static int64_t number_in(struct span object, const char *name)
{
    int64_t number = -1;
    js_to_int(js_get(object, name), &number);
    return number;
}

static void check_answer(struct world *w, const struct simulated_caller *c)
{
    struct span data = span_of(c->client.data);
    assert_int_equal(c->client.answers, 1);
    w->outcomes[c->client.outcome]++;
    w->timeouts += c->client.code == 504;
    if (c->client.code != 0) {
        if (c->client.code != 429 && c->client.code != 502) /* a rate, or a JSON-RPC error */
            assert_in_range(c->client.code, 503, 504);
        return;
    }
    if (strcmp(c->name, "tools/list") == 0 || js_get(data, "code").n > 0)
        return;
    int64_t version = number_in(data, "version");
    assert_true(js_is(js_get(data, "name"), c->name));
    assert_int_equal(number_in(data, "key"), c->key);
    if (strcmp(c->name, "get_a") == 0)
        assert_true(version >= c->least_version);
    if (strcmp(c->name, "set_a") == 0 && version > w->confirmed_version)
        w->confirmed_version = version;
}

static void collect(struct world *w)
{
    for (struct simulated_caller *c = w->callers; c < w->callers + CALLERS; c++) {
        if (c->name != NULL && !c->client.is_waiting) {
            check_answer(w, c);
            c->name = NULL;
        }
    }
}

/* The upstream looks at its data when it is asked, and may answer much later. */
static void note_versions(struct world *w)
{
    for (size_t i = 0; i < w->rig->upstream.count; i++) {
        struct upstream_call *call = w->rig->upstream.calls[i];
        if (call->params[0] == '{') {
            char *noted = xformat("%" PRId64 " %s", w->version, call->params);
            free(call->params);
            call->params = noted;
        }
    }
}

static void answer(struct world *w, size_t index)
{
    const struct upstream_call *call = w->rig->upstream.calls[index];
    if (strcmp(call->method, "tools/list") == 0) {
        fake_result(&w->rig->upstream, index, TOOLS);
        return;
    }
    char *rest;
    int64_t version = strtoll(call->params, &rest, 10);
    struct span params = span_of(rest + 1), name = js_get(params, "name");
    bool is_tool = name.n > 0;
    if (js_is(name, "set_a"))
        version = ++w->version;
    char *text = xformat("{\"name\":%.*s,\"key\":%" PRId64 ",\"version\":%" PRId64 "%s}",
                         SPAN_ARG(is_tool ? name : SPAN("\"resources/read\"")),
                         number_in(is_tool ? js_get(params, "arguments") : params, "key"), version,
                         is_tool ? "" : ",\"ttlMs\":2000,\"cacheScope\":\"public\"");
    (is_tool ? fake_tool_text : fake_result)(&w->rig->upstream, index, text);
    free(text);
}

static void start(struct world *w, struct simulated_caller *c)
{
    char arguments[32];
    c->name = names[random_below(&w->seed, COUNT(names) - (random_below(&w->seed, 4) > 0))];
    c->key = (int64_t)random_below(&w->seed, KEYS);
    c->least_version = w->confirmed_version;
    snprintf(arguments, sizeof arguments, "{\"key\":%" PRId64 "}", c->key);
    struct call_options options = {.refresh = random_below(&w->seed, 20) == 0,
                                   .has_max_tokens = random_below(&w->seed, 5) == 0,
                                   .max_tokens = 2000};
    rig_prepare_call(&c->client, c->name, arguments, options);
    if (random_below(&w->seed, 8) == 0)
        c->client.call.request.client = &w->limited;
    rig_start_call(w->rig, &c->client);
}

static void make_mistake(struct world *w)
{
    size_t i = random_below(&w->seed, COUNT(mistakes));
    struct client_call client;
    rig_call(w->rig, &client, mistakes[i].name, mistakes[i].arguments, (struct call_options){0});
    if (client.is_waiting) /* for a tool list */
        rig_leave(&client);
    else
        assert_int_equal(client.code, mistakes[i].code);
}

static void on_task_done(struct call *call)
{
    call->done = NULL;
}

/* A request whose reply is a task's result goes on as a call to the task's tool. */
static void finish_task(struct world *w)
{
    struct upstream *upstream = &w->rig->upstream;
    struct call call = {{.method = SPAN("tasks/result"), .params = SPAN("{}")},
                        .done = on_task_done};
    assert_false(call_start(&w->rig->pipeline, &call));
    if (call.flight->upstream != NULL) {
        fake_tool_text(upstream, upstream->count - 1, "[7]");
        rig_settle(w->rig);
        struct upstream_reply result = *call.served.passed;
        blob_ref(result.owner);
        call.done = on_task_done;
        assert_false(call_continue_as_task(&call, SPAN("get_b"), &result));
        rig_settle(w->rig);
        if (call.done == NULL)
            assert_int_equal(call.served.code, 0);
        call_end(&call);
        blob_unref(result.owner);
    } else {
        call_end(&call);
    }
}

/* The rarer things that an upstream does. */
static void surprise(struct world *w, size_t index)
{
    struct upstream *upstream = &w->rig->upstream;
    switch (random_below(&w->seed, 4)) {
    case 0:
        fake_ask_for_input(upstream, index);
        break;
    case 1:
        fake_error(upstream, index, RPC_HEADER_MISMATCH);
        break;
    default:
        upstream->logs_trouble = true;
        answer(w, index);
        upstream->logs_trouble = false;
    }
}

static void step(struct world *w)
{
    struct simulated_caller *c = &w->callers[random_below(&w->seed, CALLERS)];
    struct upstream *upstream = &w->rig->upstream;
    size_t index = upstream->count > 0 ? random_below(&w->seed, upstream->count) : 0;
    uint64_t dice = random_below(&w->seed, 100);
    rig_damages_entries = random_below(&w->seed, 20) == 0;
    if (dice < 35 && c->name == NULL) {
        start(w, c);
    } else if (dice < 10 && c->name != NULL) {
        assert_int_equal(c->client.answers, 0);
        rig_leave(&c->client);
        c->name = NULL;
    } else if (dice < 50 && upstream->count > 0) {
        answer(w, index);
    } else if (dice < 53 && upstream->count > 0) {
        fake_failure(upstream, index, 503);
    } else if (dice < 56 && upstream->count > 0) {
        surprise(w, index);
    } else if (dice == 56) {
        (random_below(&w->seed, 4) > 0 ? make_mistake : finish_task)(w);
    } else if (dice < 62) {
        wait_queue_wake(&w->other->flights);
    } else if (dice < 78) {
        fake_run_job();
    } else if (dice < 90) {
        rig_commit(w->rig);
    } else if (dice < 99) {
        static const uint64_t leaps_ms[] = {3000, 3000, 3000, 3000, 700000};
        size_t leap = random_below(&w->seed, 100);
        fake_advance(leap < COUNT(leaps_ms) ? leaps_ms[leap] : random_below(&w->seed, 700));
    } else {
        rig_reload(w->rig, configs[random_below(&w->seed, COUNT(configs))]);
    }
    note_versions(w);
    collect(w);
}

static void simulate(uint64_t seed)
{
    print_message("seed %" PRIu64 "\n", seed);
    struct world w = {.seed = seed, .rig = rig_new(configs[0])};
    static const struct client_config limits = {.upstream_rate = "1/s"};
    w.limited = (struct client){"limited", 1, &limits, .rates[LIMIT_UPSTREAM_CALLS] = {1, 1000000}};
    w.other = xmalloc(sizeof *w.other);
    w.other->feature = (struct feature){.before_ask = hold_flight, .free = free_other_proxy};
    wait_queue_init(&w.other->flights);
    pipeline_add(&w.rig->pipeline, &w.other->feature);
    w.rig->pipeline.trace = trace;
    for (unsigned i = 0; i < STEPS; i++)
        step(&w);
    rig_damages_entries = false;
    w.other->feature.before_ask = NULL;
    pipeline_update_hooks(&w.rig->pipeline);
    wait_queue_wake(&w.other->flights);
    rig_free(w.rig);
    collect(&w);
    for (size_t i = 0; i < CALLERS; i++)
        assert_null(w.callers[i].name);

    /* A run that never met one of these would prove less than it seems to. */
    assert_true(w.timeouts > 0 && w.confirmed_version > 0);
    assert_true(w.outcomes[OUTCOME_HIT] > 0 && w.outcomes[OUTCOME_JOINED] > 0);
}

static uint64_t chosen_seed;

static bool has_taken_all(void)
{
    return memcmp(taken[false], call_transitions, sizeof call_transitions) == 0 &&
           memcmp(taken[true], flight_transitions, sizeof flight_transitions) == 0;
}

UNIT(every_caller_gets_its_own_answer_once)
{
    if (chosen_seed != 0) {
        simulate(chosen_seed);
        return;
    }
    /* Some transitions are rare, so the runs go on until each has been taken. */
    for (uint64_t run = 1; run <= RUNS || !has_taken_all(); run++) {
        assert_in_range(run, 1, RUNS_MAX);
        simulate(run);
    }
}

int main(int argc, char **argv)
{
    chosen_seed = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_caller_gets_its_own_answer_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
