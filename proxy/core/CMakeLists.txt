add_library(proxy_core STATIC
  call.c registry.c core.c cursor.c deliver.c flight.c sendfile_cache.c cache_write.c listing.c startup_queue.c lookup.c
  options.c policy.c read_more.c entry_build.c cached_response.c passthrough.c settings.c stats.c watch.c)
target_link_libraries(proxy_core PUBLIC config normalize view cache proxy_loop proxy_rpc proxy_upstream)
