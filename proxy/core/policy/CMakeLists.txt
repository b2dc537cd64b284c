target_sources(proxy_pipeline PRIVATE
  client.c method.c options.c policy.c registry.c settings.c stats.c tool_listing.c)
