add_library(config STATIC
  config.c crosscheck.c environment.c expand.c file.c http_values.c ini.c keys.c loader.c oauth_section.c named_sections.c
  parse.c quote.c
  redact.c rule.c shared_url.c string_list.c suggest.c text_values.c tool_name.c value.c)
target_link_libraries(config PUBLIC base PRIVATE PkgConfig::CURL PkgConfig::SODIUM)

# The built-in template, as one file. A copy is installed for people to start their own from.
set(graph_script ${PROJECT_SOURCE_DIR}/templates/network-graph.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${graph_script})
file(READ ${graph_script} NETWORK_GRAPH_SCRIPT)
configure_file(${PROJECT_SOURCE_DIR}/templates/network-graph.html.in network-graph.html @ONLY)
include(Embed)
embed(config network_graph_html ${CMAKE_CURRENT_BINARY_DIR}/network-graph.html)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/network-graph.html
        DESTINATION ${CMAKE_INSTALL_DATADIR}/${PROJECT_NAME})
