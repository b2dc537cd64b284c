add_subdirectory(json)
add_subdirectory(view)

add_library(normalize STATIC
  content.c document.c failure.c normalize.c pattern.c same.c
  text/block.c text/key.c text/names.c text/object.c text/pair.c text/scope.c text/survey.c
  text/table.c text/text.c text/value.c)
target_link_libraries(normalize PUBLIC json PRIVATE PkgConfig::PCRE2 PkgConfig::XXHASH)

add_subdirectory(library)
