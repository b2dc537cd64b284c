add_library(query STATIC
  arithmetic.c array_functions.c compare.c evaluate.c evaluation.c functions.c grep.c hint.c lexer.c
  number.c parser.c query_error.c query_value.c slice.c string_functions.c)
target_link_libraries(query PUBLIC json PRIVATE PkgConfig::GMP)
