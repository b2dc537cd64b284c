# Runs at install time, since `cmake --install --prefix` and CPack choose the prefix only then.
# CMakeLists.txt sets BINDIR, UNIT_DIR and STAGE.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
cmake_path(ABSOLUTE_PATH BINDIR BASE_DIRECTORY "${prefix}")
cmake_path(ABSOLUTE_PATH UNIT_DIR BASE_DIRECTORY "${prefix}")

# Fills in the blanks of ergo-mcp-proxy.service.in, and installs the result under `name`.
function(install_service name)
  set(blanks UNIT SERVER CONFIG PREFIX USER DIRECTORY)
  cmake_parse_arguments(PARSE_ARGV 1 blank "" "${blanks}" "")
  set(blank_BINDIR "${BINDIR}")

  # Not configure_file(), which would take systemd's @privileged and ${NAME} for variables.
  file(READ "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ergo-mcp-proxy.service.in" unit)
  foreach(blank IN LISTS blanks ITEMS BINDIR)
    string(CONCAT mark "@" ${blank} "@")
    string(REPLACE "${mark}" "${blank_${blank}}" unit "${unit}")
  endforeach()
  # After `sudo cmake --install`, the last one belongs to root.
  file(REMOVE "${STAGE}/${name}")
  file(WRITE "${STAGE}/${name}" "${unit}")
  file(INSTALL "${STAGE}/${name}" DESTINATION "${UNIT_DIR}"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()

install_service(ergo-mcp-proxy.service
  UNIT ergo-mcp-proxy SERVER "an MCP server" CONFIG proxy.conf
  USER ergo-mcp-proxy DIRECTORY ergo-mcp-proxy)

# Left to itself, systemd gives all instances of a template the same dynamic user, and one server
# could then signal the others. The prefix is short because a user's name has 31 characters at most.
install_service(ergo-mcp-proxy@.service
  UNIT ergo-mcp-proxy@NAME SERVER "the MCP server %i" CONFIG %i.conf PREFIX %i.
  USER mcp-proxy-%i DIRECTORY ergo-mcp-proxy-%i)
