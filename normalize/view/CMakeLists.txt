add_library(view STATIC blocks.c columns.c columns_expand.c cut.c envelope.c estimate.c markdown.c markdown_envelope.c markdown_text.c minimum.c
                        omitted.c outline.c position.c reader.c script.c seek.c share.c tokens.c view.c vocabulary.c weights.c)
target_link_libraries(view PUBLIC json PRIVATE PkgConfig::PCRE2)
