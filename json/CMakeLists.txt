add_library(json STATIC canonical.c scan.c string.c walk.c)
target_link_libraries(json PUBLIC base)
