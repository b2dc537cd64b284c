# Its timers come from whoever links it, as those of proxy_pipeline do.
add_library(proxy_fleet STATIC fleet.c fleet_event.c fleet_link.c lease.c redis_socket.c shared_answer.c)
target_link_libraries(proxy_fleet PUBLIC config cache PRIVATE PkgConfig::HIREDIS PkgConfig::UV PkgConfig::SODIUM)
if(HIREDIS_SSL_FOUND)
  find_package(OpenSSL REQUIRED)
  target_link_libraries(proxy_fleet PRIVATE PkgConfig::HIREDIS_SSL OpenSSL::SSL)
endif()

include(Embed)
embed(proxy_fleet fleet_script fleet.lua)
