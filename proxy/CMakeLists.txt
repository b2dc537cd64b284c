pkg_check_modules(UV REQUIRED IMPORTED_TARGET GLOBAL libuv)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl)

add_subdirectory(loop)
add_subdirectory(rpc)
add_subdirectory(upstream)
