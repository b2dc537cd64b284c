target_sources(proxy_pipeline PRIVATE
  cached_response.c compress.c cursor.c entry_build.c invalidation.c lookup.c notes.c passthrough.c
  response_head.c response_render.c selector.c upgrade.c view_options.c write.c)
target_link_libraries(proxy_pipeline PRIVATE PkgConfig::ZSTD)
