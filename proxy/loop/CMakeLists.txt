add_library(proxy_loop STATIC blob.c log.c output.c rope.c table.c timer.c work.c)
target_link_libraries(proxy_loop PUBLIC json PkgConfig::UV PkgConfig::SODIUM)
