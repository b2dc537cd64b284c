/* A hit in the endpoint's own view is sent from its entry as it is: it needs no job. */
#include "tests/unit/core/rig.h"

#define ROWS "{\"rows\":[{\"id\":1,\"unit\":\"g\"},{\"id\":2,\"unit\":\"g\"}]}"

static void call(struct rig *rig, struct client_call *client, const char *name,
                 enum call_origin origin)
{
    *client = (struct client_call){
        .call.request = {.origin = origin, .name = span_of(name), .arguments = SPAN("{}")}};
    rig_start_call(rig, client);
}

static void assert_hit_needs_no_job(const char *config, const char *name, enum call_origin origin)
{
    struct rig *rig = rig_start(config);
    fake_result(&rig->upstream, 0,
                "{\"tools\":[{\"name\":\"get_plain\"},"
                "{\"name\":\"get_typed\",\"outputSchema\":{\"type\":\"object\"}}]}");
    rig_settle(rig);
    struct client_call miss, hit;
    call(rig, &miss, name, origin);
    fake_result(&rig->upstream, 0, "{\"content\":[],\"structuredContent\":" ROWS "}");
    rig_settle(rig);
    call(rig, &hit, name, origin);
    assert_int_equal(hit.answers, 1);
    assert_int_equal(hit.outcome, OUTCOME_HIT);
    assert_false(fake_run_job());
    rig_free(rig);
}

UNIT(a_cold_hit_within_its_budget_is_not_rendered_again)
{
    static const char *const formats[] = {"json", "compact", "markdown"};
    for (size_t i = 0; i < COUNT(formats); i++) {
        char *config =
            xformat("[endpoint get_*]\nttl = 1m\nmax_tokens = 2000\nformat = %s\n", formats[i]);
        assert_hit_needs_no_job(config, "get_typed", ORIGIN_MCP);
        assert_hit_needs_no_job(config, "get_typed", ORIGIN_REST);
        assert_hit_needs_no_job(config, "get_plain", ORIGIN_MCP);
        assert_hit_needs_no_job(config, "get_plain", ORIGIN_REST);
        free(config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cold_hit_within_its_budget_is_not_rendered_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
