set(SYSTEMD_UNIT_DIR lib/systemd/system CACHE STRING "Where the systemd units are installed")

# So that building the program alone still leaves all that `cmake --install` needs.
add_dependencies(ergo-mcp-proxy ergo-mcp-normalize)
install(TARGETS ergo-mcp-proxy)

configure_file(ergo-mcp-proxy.1.in ergo-mcp-proxy.1 @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ergo-mcp-proxy.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

# The example is not under doc/, which slim systems leave out.
install(FILES ../proxy.conf.example ../proxy.older-ergo.conf.example
        DESTINATION ${CMAKE_INSTALL_DATADIR}/${PROJECT_NAME})
install(FILES prometheus/alerts.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/${PROJECT_NAME})
install(FILES ../README.md ../CHANGELOG.md TYPE DOC)
install(FILES ../LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY ../docs TYPE DOC)

install(FILES ergo-mcp-proxy.socket DESTINATION ${SYSTEMD_UNIT_DIR})
install(CODE "
  set(BINDIR [[${CMAKE_INSTALL_BINDIR}]])
  set(UNIT_DIR [[${SYSTEMD_UNIT_DIR}]])
  set(STAGE [[${CMAKE_CURRENT_BINARY_DIR}]])")
install(SCRIPT install-service.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ergo-mcp-proxy authors")
set(CPACK_PACKAGE_DESCRIPTION
    "Sits between MCP clients and one MCP server, turns every answer into one JSON
envelope, and caches it on disk. It serves MCP over HTTP and stdio, and REST
with OpenAPI.")
set(CPACK_STRIP_FILES ON)
# With DESTDIR, the install rules see the true prefix and not the staging directory.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian/compress-manual.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
include(CPack)
