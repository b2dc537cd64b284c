pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# unit_test(NAME LIBRARY...) builds NAME.c and runs it from the top of the source tree.
function(unit_test name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE ${ARGN} PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

foreach(part json normalize view query cache config core upstream http frontend)
  add_subdirectory(unit/${part})
endforeach()
add_subdirectory(fuzz)
add_subdirectory(bench)
