# All but core.c and what writes files, so that the unit tests can give it a fake clock and a fake upstream.
add_library(proxy_pipeline STATIC call.c listing.c pipeline.c call_request.c request_key.c wait.c)
foreach(part policy entry view flight features)
  add_subdirectory(${part})
endforeach()
target_link_libraries(proxy_pipeline PUBLIC config normalize view query cache proxy_fleet proxy_rpc)

add_library(proxy_core STATIC core.c features/savings.c stats_file.c)
target_link_libraries(proxy_core PUBLIC proxy_pipeline proxy_upstream proxy_loop)
