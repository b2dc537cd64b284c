add_library(proxy_upstream STATIC
  caller.c upstream.c
  events/availability.c events/dispatch.c events/restart.c
  call/call_queue.c call/input_bridge.c call/local.c call/lost_session.c call/pool.c call/result_filter.c
  call/server_log.c call/tasks.c call/upstream_call.c
  session/backend.c session/capabilities.c session/server_request.c
  session/subscriber.c session/subscriptions.c session/task_table.c session/upstream_session.c
  queue/admission.c
  oauth/bearer.c oauth/discovery.c oauth/form.c oauth/grant.c oauth/oauth.c oauth/oauth_http.c
  oauth/oauth_parse.c oauth/renewal.c oauth/sign_in.c
  http/body.c http/fetch.c http/http_client.c http/url.c
  connection/connection.c connection/dialect.c connection/handshake.c
  connection/rpc_client.c
  transport/child.c transport/inbox.c transport/openapi_import.c transport/post_queue.c
  transport/process.c transport/rest_transport.c transport/sse_transport.c
  transport/streamable_transport.c transport/throttle.c transport/transport_error.c
  transport/upstream_context.c)
target_link_libraries(proxy_upstream PUBLIC config normalize proxy_loop proxy_rpc PkgConfig::CURL PkgConfig::JANSSON PRIVATE PkgConfig::SODIUM PkgConfig::XXHASH)
