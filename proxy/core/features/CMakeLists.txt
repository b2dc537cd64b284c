target_sources(proxy_pipeline PRIVATE
  counters.c features.c fleet/shared_fetch.c fleet/shared_tier.c gone.c keep_warm.c read_more.c
  running_writes.c suspect_log.c tool_list.c upstream_state.c watch/final_if.c watch/health_check.c
  watch/restart_on.c watch/watch.c)
