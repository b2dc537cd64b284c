add_library(proxy_http STATIC conn.c exchange.c outbox.c request.c server.c)
target_link_libraries(proxy_http PUBLIC json proxy_loop LLHTTP::LLHTTP)
