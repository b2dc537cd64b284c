#include "proxy/core/features/watch/final_if.h"

#include <sys/param.h>

#include "proxy/core/flight/flight.h"
#include "proxy/loop/work.h"
#include "query/query.h"

struct final_if {
    struct feature feature;
    void (*write_values)(void *context, struct buf *out);
    void *context;
};

struct judgement {
    struct flight *flight; /* which waits for it, and is never cancelled in that state */
    struct buf values;
};

/* Runs on the worker pool. A condition that fails, as on a member that is missing, is not met. */
static void judge(void *context)
{
    struct judgement *judgement = context;
    struct flight *flight = judgement->flight;
    struct query_result result = {0};
    struct query *query = query_new_with(span_of(flight->request.policy->rule.final_if),
                                         buf_span(&judgement->values), &result.error);
    flight->write.is_final = query != NULL &&
                             query_run(query, flight->response.answer.payload, &result) &&
                             js_type(buf_span(&result.json)) == JS_TRUE;
    query_result_free(&result);
    query_free(query);
}

static void on_judged(void *context)
{
    struct judgement *judgement = context;
    wait_wake(&judgement->flight->wait, WAIT_DONE);
    buf_free(&judgement->values);
    free(judgement);
}

static void never_cancelled(struct wait *wait)
{
    (void)wait;
    abort();
}

static enum hook_result before_store(struct feature *feature, struct flight *flight)
{
    struct final_if *own = CONTAINER_OF(feature, struct final_if, feature);
    if (flight->request.policy->rule.final_if == NULL || flight->write.storage != STORE_BY_KEY ||
        flight_code(flight) != 0)
        return HOOK_GO_ON;
    struct judgement *judgement = xmalloc(sizeof *judgement);
    *judgement = (struct judgement){flight};
    own->write_values(own->context, &judgement->values);
    wait_begin(&flight->wait, never_cancelled, judgement);
    work_run(MAX(flight->response.answer.payload.n, WORK_LARGE), judge, on_judged, judgement);
    return HOOK_WAIT;
}

void final_if_add(struct pipeline *pipeline, void (*write_values)(void *context, struct buf *out),
                  void *context)
{
    struct final_if *own = xmalloc(sizeof *own);
    *own = (struct final_if){{.before_store = before_store}, write_values, context};
    pipeline_add(pipeline, &own->feature);
}
