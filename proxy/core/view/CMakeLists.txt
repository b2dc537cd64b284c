target_sources(proxy_pipeline PRIVATE
  delivery.c entry_copy.c response_cache.c result_write.c served.c view_job.c)
