pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET openssl>=3)

add_library(proxy_http STATIC conn.c conn_read.c exchange.c request.c server.c tls.c)
target_link_libraries(proxy_http PUBLIC json proxy_loop LLHTTP::LLHTTP PRIVATE PkgConfig::OPENSSL)
