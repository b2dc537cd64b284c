add_library(base STATIC alloc.c blob.c buf.c key.c log.c memory.c regex.c rate.c rope.c signed_token.c table.c utf8.c)
target_link_libraries(base PUBLIC PkgConfig::SODIUM PRIVATE PkgConfig::PCRE2)
