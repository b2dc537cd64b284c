add_library(proxy_upstream STATIC
  capabilities.c server_request.c upstream_call.c copy.c dispatch.c subscriptions.c health.c local.c input_suspend.c input_retry.c binding.c
  upstream_session.c subscriber.c upstream.c
  http/body.c http/client.c http/fetch.c http/url.c
  connection/compose.c connection/dialect.c connection/pending_request.c connection/handshake.c connection/connection.c
  transport/child.c transport/transport_error.c transport/inbox.c transport/openapi_import.c transport/post_queue.c
  transport/process.c transport/rest_transport.c transport/upstream_context.c transport/sse_transport.c transport/streamable_transport.c
  transport/throttle.c)
target_link_libraries(proxy_upstream PUBLIC config proxy_loop proxy_rpc PRIVATE PkgConfig::CURL)
