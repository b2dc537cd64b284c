add_library(config STATIC
  config.c crosscheck.c environment.c file.c http.c ini.c keys.c loader.c reader.c rule.c
  string_list.c suggest.c text.c value.c)
target_link_libraries(config PUBLIC base PRIVATE PkgConfig::SODIUM)
