target_sources(proxy_pipeline PRIVATE
  cached_response.c cursor.c entry_build.c invalidation.c lookup.c original_tokens.c
  response_render.c selector.c selector_view.c shared_frame.c untouched.c write.c)
