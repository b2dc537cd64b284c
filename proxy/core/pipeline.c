#include "proxy/core/pipeline.h"

#include <stdlib.h>

void pipeline_init(struct pipeline *pipeline)
{
    wait_queue_init(&pipeline->held);
}

void pipeline_free(struct pipeline *pipeline)
{
    assert(pipeline->flights.count == 0);
    for (unsigned i = 0; i < pipeline->hooks.count; i++) {
        struct feature *feature = pipeline->hooks.features[i];
        if (feature->free != NULL)
            feature->free(feature);
        free(feature);
    }
    wait_queue_free(&pipeline->held);
    table_free(&pipeline->flights);
}

void pipeline_update_hooks(struct pipeline *pipeline)
{
    struct hooks *hooks = &pipeline->hooks;
    for (unsigned i = 0; i < hooks->count; i++) {
#define UPDATE(name)                                                                               \
    hooks->name = (uint16_t)((hooks->name & ~(1U << i)) | (hooks->features[i]->name != NULL) << i);
        EACH_HOOK_NAME(UPDATE)
    }
}

struct feature *pipeline_add(struct pipeline *pipeline, struct feature *feature)
{
    struct hooks *hooks = &pipeline->hooks;
    assert(hooks->count < FEATURES_MAX);
    feature->pipeline = pipeline;
    feature->slot = hooks->count;
    hooks->features[hooks->count++] = feature;
    pipeline_update_hooks(pipeline);
    return feature;
}

void pipeline_configure(struct pipeline *pipeline, struct settings *settings)
{
    for (EACH_FEATURE(feature, &pipeline->hooks, configure))
        feature->configure(feature, settings);
    pipeline_update_hooks(pipeline);
}

void pipeline_wake(struct pipeline *pipeline)
{
    wait_queue_wake(&pipeline->held);
    if (pipeline->on_status != NULL && !pipeline->is_stopping)
        pipeline->on_status(pipeline);
}

void pipeline_stop(struct pipeline *pipeline)
{
    pipeline->is_stopping = true;
    for (EACH_FEATURE(feature, &pipeline->hooks, stop))
        feature->stop(feature);
}
