#include "proxy/core/features/features.h"

#include "proxy/core/feature_list.h"
#include "proxy/core/features/suspect_log.h"
#include "proxy/core/policy/settings.h"

/* Those that make a flight wait come before those that act on the moment of asking or storing. */
void features_start(struct features *features, struct pipeline *pipeline, struct settings *settings)
{
    const struct cache_config *cache = &settings->config->cache;
    *features = (struct features){0};
    read_more_add(pipeline);
    features->tool_list = tool_list_add(pipeline);
    upstream_state_add(pipeline);
    features->watches = watches_add(pipeline);
    suspect_log_add(pipeline); /* after restart_on, so that a new child is asked once more */
    if (cache->shared_url != NULL) {
        features->shared = shared_tier_add(pipeline, cache);
        shared_fetch_add(pipeline, features->shared);
    }
    running_writes_add(pipeline);
    gone_add(pipeline);
    keep_warm_add(pipeline);
    counters_add(pipeline);
    pipeline_configure(pipeline, settings);
    tool_list_reload(features->tool_list, false);
}
