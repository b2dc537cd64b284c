add_subdirectory(view)

add_library(normalize STATIC
  attachments.c conform.c content.c detect.c document.c equivalence.c failure.c normalize.c pattern.c
  schema.c tool_traits.c
  text/block_reader.c text/member_name.c text/object.c
  text/scope.c text/classify.c
  text/markdown_table.c text/text.c text/scalar.c)
target_link_libraries(normalize PUBLIC json PRIVATE PkgConfig::PCRE2 PkgConfig::XXHASH Threads::Threads)

add_subdirectory(library)
