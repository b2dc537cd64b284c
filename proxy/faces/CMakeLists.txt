add_library(proxy_faces STATIC cors.c guard.c route.c router.c url.c
            ops/health.c ops/metrics.c ops/snapshot.c ops/status.c
            rest/components.c rest/openapi.c rest/query.c rest/reply.c rest/rest.c
            rest/schema.c rest/spec.c)
target_link_libraries(proxy_faces PUBLIC proxy_mcp proxy_core proxy_http
                      PRIVATE PkgConfig::JANSSON PkgConfig::SODIUM PkgConfig::XXHASH)

include(Embed)
embed(proxy_faces envelope_schema ${PROJECT_SOURCE_DIR}/docs/envelope.schema.json)
embed(proxy_faces status_html ops/status.html)
embed(proxy_faces status_css ops/status.css)
embed(proxy_faces status_js ops/status.js)
