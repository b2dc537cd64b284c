# All but core.c, so that the unit tests can give it a fake clock and a fake upstream.
add_library(proxy_pipeline STATIC
  built_in_tools.c cache_write.c cached_fetch.c call_key.c deliver.c flight.c flight_reply.c
  flight_state.c health_check.c invalidation.c keep_warm.c key_context.c listing.c lookup.c
  pipeline.c rate_limit.c read_more.c registry_loader.c running_writes.c shared_cursor.c
  shared_fetch.c shared_tier.c startup_queue.c verdict.c watch.c)
foreach(part policy entry view)
  add_subdirectory(${part})
endforeach()
target_link_libraries(proxy_pipeline PUBLIC config normalize view query cache proxy_fleet proxy_rpc)

add_library(proxy_core STATIC core.c)
target_link_libraries(proxy_core PUBLIC proxy_pipeline proxy_upstream proxy_loop)
