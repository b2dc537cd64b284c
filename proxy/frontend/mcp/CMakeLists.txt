add_library(proxy_mcp STATIC
  ../common.c channel.c legacy_shapes.c mcp.c mcp_request.c mcp_response.c receive.c revision.c session.c sse.c
  stdio_frontend.c streamable.c)
target_link_libraries(proxy_mcp PUBLIC proxy_core proxy_http)
