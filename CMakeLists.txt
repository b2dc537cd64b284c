cmake_minimum_required(VERSION 3.20)
project(ergo-mcp-proxy VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Caching, normalizing proxy for MCP servers")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)

option(BUILD_TESTING "Build the unit tests and benchmarks (needs cmocka)" OFF)
option(FUZZ "Build tests/fuzz for libFuzzer (needs clang and BUILD_TESTING)" OFF)
set(SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(LMDB REQUIRED IMPORTED_TARGET lmdb)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE PCRE2_CODE_UNIT_WIDTH=8 PROJECT_VERSION="${PROJECT_VERSION}")
# Assertions guard our own invariants, and stay on in releases.
add_compile_options(-UNDEBUG -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wformat=2 -Wvla -Wno-missing-field-initializers -fstack-protector-strong)
if(SANITIZE)
  add_compile_options(-g -fsanitize=${SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SANITIZE})
endif()
if(FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

add_subdirectory(base)
add_subdirectory(config)
add_subdirectory(normalize)
add_subdirectory(cache)
add_subdirectory(proxy)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
