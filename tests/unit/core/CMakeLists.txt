# The real pipeline and store, with fakes in place of the loop, the clock and the upstream.
add_library(core_fakes OBJECT fake_loop.c fake_upstream.c rig.c ${PROJECT_SOURCE_DIR}/proxy/upstream/caller.c)
target_link_libraries(core_fakes PUBLIC proxy_pipeline PkgConfig::CMOCKA)
target_link_options(core_fakes INTERFACE
  LINKER:--wrap=moment_now,--wrap=entry_part,--wrap=store_put,--wrap=store_invalidate)

unit_test(test_entry core_fakes)
unit_test(test_flights core_fakes)
unit_test(test_simulation core_fakes)
unit_test(test_response_cache core_fakes)
unit_test(test_work proxy_loop)
unit_test(test_health core_fakes)
unit_test(test_keep_warm core_fakes)
