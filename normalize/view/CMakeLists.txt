add_library(view STATIC
  blocks.c columns.c columns_expand.c cut.c envelope.c estimate.c markdown.c markdown_envelope.c
  minimum.c omitted.c outline.c position.c reader.c seek.c tokens.c view.c vocabulary.c)
target_link_libraries(view PUBLIC json PRIVATE PkgConfig::PCRE2)
