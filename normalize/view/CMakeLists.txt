add_library(view STATIC envelope.c estimate.c merge.c tokens.c view.c vocabulary.c)
target_link_libraries(view PUBLIC json PRIVATE PkgConfig::PCRE2)
