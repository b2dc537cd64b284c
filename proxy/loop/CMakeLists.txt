add_library(proxy_loop STATIC output.c timer.c work.c)
target_link_libraries(proxy_loop PUBLIC base PkgConfig::UV)
