# embed(TARGET SYMBOL FILE) gives TARGET a `const struct span SYMBOL` with the bytes of FILE.
# The build runs this same file as a script to write the C source.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ "${INPUT}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  file(WRITE "${OUTPUT}"
       "#include \"base/span.h\"\n"
       "static const unsigned char bytes[] = {${bytes}};\n"
       "const struct span ${SYMBOL} = {(const char *)bytes, sizeof bytes};\n")
  return()
endif()

function(embed target symbol file)
  cmake_path(ABSOLUTE_PATH file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  add_custom_command(OUTPUT ${source} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DINPUT=${file} -DOUTPUT=${source}
                             -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
                     DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  target_sources(${target} PRIVATE ${source})
endfunction()
