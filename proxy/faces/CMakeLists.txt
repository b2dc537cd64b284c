add_library(proxy_faces STATIC cors.c guard.c route.c router.c url.c ops/health.c
            rest/query.c rest/reply.c rest/rest.c rest/schema.c)
target_link_libraries(proxy_faces PUBLIC proxy_mcp proxy_core proxy_http
                      PRIVATE PkgConfig::SODIUM PkgConfig::XXHASH)
