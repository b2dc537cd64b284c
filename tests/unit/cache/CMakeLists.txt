add_library(store_fixture STATIC fixture.c)
target_link_libraries(store_fixture PUBLIC cache PkgConfig::CMOCKA)

unit_test(test_freshness cache)
unit_test(test_store store_fixture)
unit_test(test_sharing store_fixture)
unit_test(test_faults store_fixture)
