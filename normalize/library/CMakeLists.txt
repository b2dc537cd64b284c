add_library(ergo-mcp-normalize SHARED library.c)
target_link_libraries(ergo-mcp-normalize PRIVATE normalize view)
# The built-in patterns live as long as the process, so unloading the library would leak them.
target_link_options(ergo-mcp-normalize PRIVATE LINKER:-z,nodelete)
set_target_properties(ergo-mcp-normalize PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} PUBLIC_HEADER ergo-mcp-normalize.h)

# The pkg-config file finds the rest from where it lies, so it holds under any --prefix.
file(RELATIVE_PATH INCLUDEDIR_FROM_LIBDIR
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(ergo-mcp-normalize.pc.in ergo-mcp-normalize.pc @ONLY)

install(TARGETS ergo-mcp-normalize LIBRARY COMPONENT library PUBLIC_HEADER COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ergo-mcp-normalize.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
