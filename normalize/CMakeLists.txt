add_subdirectory(view)

add_library(normalize STATIC
  content.c document.c failure.c normalize.c pattern.c same.c
  text/block.c text/member_name.c text/names.c text/object.c text/pair.c text/scope.c text/classify.c
  text/markdown_table.c text/text.c text/scalar.c)
target_link_libraries(normalize PUBLIC json PRIVATE PkgConfig::PCRE2 PkgConfig::XXHASH)

add_subdirectory(library)
