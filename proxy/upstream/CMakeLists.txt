add_library(proxy_upstream STATIC
  abilities.c ask.c call.c copy.c dispatch.c feed.c health.c local.c park.c rounds.c route.c
  session.c subscriber.c upstream.c
  http/body.c http/client.c http/fetch.c http/url.c
  link/compose.c link/dialect.c link/errand.c link/handshake.c link/link.c
  transport/child.c transport/fault.c transport/inbox.c transport/openapi.c transport/poster.c
  transport/process.c transport/rest.c transport/site.c transport/sse.c transport/streamable.c
  transport/throttle.c)
target_link_libraries(proxy_upstream PUBLIC config proxy_loop proxy_rpc PRIVATE PkgConfig::CURL)
