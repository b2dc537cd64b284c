add_library(proxy_rpc STATIC events.c gather.c lines.c message.c mirror.c)
target_link_libraries(proxy_rpc PUBLIC json PkgConfig::SODIUM)
