add_library(proxy_mcp STATIC
  ../common.c mcp.c receive.c request.c response.c revision.c session.c sse.c stdio_face.c stream.c
  streamable.c task.c)
target_link_libraries(proxy_mcp PUBLIC proxy_core proxy_http)
