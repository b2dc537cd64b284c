add_library(proxy_upstream STATIC
  admission.c binding.c call_runner.c capabilities.c caller.c dispatch.c health.c input_bridge.c
  local.c paging.c result_filter.c task_owner.c pace.c pool.c roots.c server_request.c sole_client.c subscriber.c subscriptions.c upstream.c upstream_call.c upstream_session.c
  oauth/bearer.c oauth/discovery.c oauth/grant.c oauth/oauth.c oauth/oauth_http.c
  oauth/oauth_parse.c oauth/renewal.c oauth/sign_in.c
  http/body.c http/http_client.c http/cookie_jar.c http/fetch.c http/url.c
  connection/compose.c connection/dialect.c connection/rpc_client.c connection/handshake.c connection/connection.c
  transport/child.c transport/transport_error.c transport/inbox.c transport/openapi_import.c transport/post_queue.c
  transport/process.c transport/rest_transport.c transport/upstream_context.c transport/sse_transport.c transport/streamable_transport.c
  transport/retry_after.c transport/throttle.c transport/salvage.c)
target_link_libraries(proxy_upstream PUBLIC config proxy_loop proxy_rpc PkgConfig::CURL PkgConfig::JANSSON PRIVATE PkgConfig::SODIUM PkgConfig::XXHASH)
