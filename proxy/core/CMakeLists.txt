# All but core.c, so that the unit tests can give it a fake clock and a fake upstream.
add_library(proxy_pipeline STATIC
  built_in_tools.c cache_write.c cached_fetch.c cached_response.c call_key.c cursor.c deliver.c entry_build.c flight.c flight_reply.c flight_state.c client.c keep_warm.c rate_limit.c key_context.c health_check.c invalidation.c verdict.c listing.c
  lookup.c method.c options.c original_tokens.c pipeline.c policy.c read_more.c registry.c registry_loader.c
  entry_copy.c response_cache.c response_render.c view_job.c
  shared_cursor.c shared_fetch.c shared_frame.c shared_tier.c
  result_write.c running_writes.c selector.c selector_view.c settings.c startup_queue.c stats.c untouched.c watch.c)
target_link_libraries(proxy_pipeline PUBLIC config normalize view query cache proxy_fleet proxy_rpc)

add_library(proxy_core STATIC core.c)
target_link_libraries(proxy_core PUBLIC proxy_pipeline proxy_upstream proxy_loop)
