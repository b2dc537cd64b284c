target_sources(proxy_pipeline PRIVATE
  entry_copy.c response_cache.c result_write.c view_job.c)
