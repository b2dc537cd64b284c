pkg_check_modules(UV REQUIRED IMPORTED_TARGET GLOBAL libuv)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl)
pkg_check_modules(SYSTEMD IMPORTED_TARGET libsystemd)
find_package(LLHTTP REQUIRED)

foreach(part loop rpc upstream fleet core http frontend/mcp frontend)
  add_subdirectory(${part})
endforeach()

add_library(client_settings STATIC
  commands/wrap/client_settings.c commands/wrap/jsonc.c commands/wrap/settings_file.c)
target_link_libraries(client_settings PUBLIC config json proxy_upstream)

add_executable(ergo-mcp-proxy
  commands/cmd_cache.c commands/cmd_check.c commands/cmd_init.c
  commands/cmd_login.c commands/cmd_normalize.c commands/cmd_query.c commands/cmd_serve.c
  commands/cmd_stats.c commands/main.c commands/missing_stdio.c
  commands/probe.c commands/wrap/cmd_wrap.c)
set_target_properties(ergo-mcp-proxy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(ergo-mcp-proxy PRIVATE proxy_frontend query client_settings)
if(SYSTEMD_FOUND)
  target_compile_definitions(ergo-mcp-proxy PRIVATE HAVE_SYSTEMD=1)
  target_link_libraries(ergo-mcp-proxy PRIVATE PkgConfig::SYSTEMD)
endif()
