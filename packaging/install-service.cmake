# Runs at install time, since `cmake --install --prefix` and CPack choose the prefix only then.
# CMakeLists.txt sets BINDIR, UNIT_DIR and STAGE.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
cmake_path(ABSOLUTE_PATH BINDIR BASE_DIRECTORY "${prefix}")
cmake_path(ABSOLUTE_PATH UNIT_DIR BASE_DIRECTORY "${prefix}")

# Not configure_file(), which would take systemd's @privileged and ${NAME} for variables.
file(READ "${CMAKE_CURRENT_LIST_DIR}/ergo-mcp-proxy.service.in" unit)
string(REPLACE [[@BINDIR@]] "${BINDIR}" unit "${unit}")
# After `sudo cmake --install`, the last one belongs to root.
file(REMOVE "${STAGE}/ergo-mcp-proxy.service")
file(WRITE "${STAGE}/ergo-mcp-proxy.service" "${unit}")
file(INSTALL "${STAGE}/ergo-mcp-proxy.service" DESTINATION "${UNIT_DIR}"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
