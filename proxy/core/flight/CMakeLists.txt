target_sources(proxy_pipeline PRIVATE
  flight.c)
