add_library(config STATIC
  client_section.c config.c crosscheck.c environment.c expand.c file.c http_values.c ini.c keys.c loader.c oauth_section.c parse.c
  redact.c rule.c shared_url.c string_list.c suggest.c text_values.c tool_name.c value.c)
target_link_libraries(config PUBLIC base PRIVATE PkgConfig::SODIUM)
