target_sources(proxy_pipeline PRIVATE
  delivery.c entry_copy.c response_cache.c served.c view_job.c)
