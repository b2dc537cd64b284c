# Defines the target LLHTTP::LLHTTP, from a system library (Debian 13: libllhttp-dev) or from the
# C sources that Debian 12 ships in node-llhttp.
find_path(LLHTTP_INCLUDE_DIR llhttp.h PATHS /usr/share/include/llhttp)
find_library(LLHTTP_LIBRARY llhttp)
find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS /usr/share/llhttp)

if(LLHTTP_LIBRARY)
  set(LLHTTP_CODE ${LLHTTP_LIBRARY})
else()
  set(LLHTTP_CODE ${LLHTTP_SOURCE_DIR})
endif()
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LLHTTP REQUIRED_VARS LLHTTP_CODE LLHTTP_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "Install libllhttp-dev, or on Debian 12 node-llhttp.")

if(LLHTTP_LIBRARY)
  add_library(llhttp_code INTERFACE)
  target_link_libraries(llhttp_code INTERFACE ${LLHTTP_LIBRARY})
  target_include_directories(llhttp_code SYSTEM INTERFACE ${LLHTTP_INCLUDE_DIR})
else()
  add_library(llhttp_code STATIC
    ${LLHTTP_SOURCE_DIR}/api.c ${LLHTTP_SOURCE_DIR}/http.c ${LLHTTP_SOURCE_DIR}/llhttp.c)
  target_include_directories(llhttp_code SYSTEM PUBLIC ${LLHTTP_INCLUDE_DIR})
  # Without strict mode, 8.x accepts known forms of request smuggling.
  target_compile_definitions(llhttp_code PUBLIC LLHTTP_STRICT_MODE=1)
  # Not our code: its warnings are not ours to fix, and it casts its callbacks' types.
  target_compile_options(llhttp_code PRIVATE -w -fno-sanitize=undefined)
endif()
add_library(LLHTTP::LLHTTP ALIAS llhttp_code)
