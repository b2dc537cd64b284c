add_library(json STATIC canonical.c pick.c string.c validate.c walk.c)
target_link_libraries(json PUBLIC base)
