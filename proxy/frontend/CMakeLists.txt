add_library(proxy_frontend STATIC guard.c paths.c router.c
            ops/cache_route.c ops/inventory.c ops/metrics.c ops/snapshot.c ops/status.c
            rest/components.c rest/open_webui.c rest/openapi.c rest/query_string.c rest/reply.c rest/rest.c
            rest/page_reply.c)
target_link_libraries(proxy_frontend PUBLIC proxy_mcp proxy_core proxy_http
                      PRIVATE PkgConfig::CURL PkgConfig::JANSSON PkgConfig::SODIUM PkgConfig::XXHASH)

include(Embed)
embed(proxy_frontend envelope_schema ${PROJECT_SOURCE_DIR}/docs/envelope.schema.json)
embed(proxy_frontend compact_schema ${PROJECT_SOURCE_DIR}/docs/envelope.compact.schema.json)
embed(proxy_frontend status_html ops/status.html)
embed(proxy_frontend status_css ops/status.css)
embed(proxy_frontend status_js ops/status.js)
embed(proxy_frontend sign_in_html ops/sign_in.html)
embed(proxy_frontend sign_in_js ops/sign_in.js)
embed(proxy_frontend page_height_js rest/page_height.js)
embed(proxy_frontend page_notice_js rest/page_notice.js)
