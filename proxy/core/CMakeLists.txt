add_library(proxy_core STATIC
  call.c catalog.c core.c cursor.c deliver.c flight.c hot.c keep.c listing.c lobby.c lookup.c
  options.c policy.c read_more.c reading.c record.c relay.c seal.c settings.c stats.c watch.c)
target_link_libraries(proxy_core PUBLIC config normalize view cache proxy_loop proxy_rpc proxy_upstream)
