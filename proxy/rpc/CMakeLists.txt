add_library(proxy_rpc STATIC message.c)
target_link_libraries(proxy_rpc PUBLIC json PkgConfig::SODIUM)
