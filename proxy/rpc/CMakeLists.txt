add_library(proxy_rpc STATIC events.c message_buffer.c lines.c message.c mcp_headers.c)
target_link_libraries(proxy_rpc PUBLIC json PkgConfig::SODIUM)
