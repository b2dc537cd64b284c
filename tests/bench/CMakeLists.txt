add_executable(floor floor.c)
target_link_libraries(floor PRIVATE base PkgConfig::UV)

add_executable(bench_normalize bench_normalize.c)
target_link_libraries(bench_normalize PRIVATE normalize view PkgConfig::JANSSON)

add_library(turns MODULE turns.c)
