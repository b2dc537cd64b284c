pkg_check_modules(UV REQUIRED IMPORTED_TARGET GLOBAL libuv)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl)
pkg_check_modules(SYSTEMD IMPORTED_TARGET libsystemd)
find_package(LLHTTP REQUIRED)

foreach(part loop rpc upstream core http faces/mcp faces)
  add_subdirectory(${part})
endforeach()

add_executable(ergo-mcp-proxy
  commands/arguments.c commands/cache.c commands/check.c commands/main.c commands/normalize.c
  commands/serve.c commands/supervisor.c)
set_target_properties(ergo-mcp-proxy PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(ergo-mcp-proxy PRIVATE proxy_faces)
if(SYSTEMD_FOUND)
  target_compile_definitions(ergo-mcp-proxy PRIVATE HAVE_SYSTEMD=1)
  target_link_libraries(ergo-mcp-proxy PRIVATE PkgConfig::SYSTEMD)
endif()
