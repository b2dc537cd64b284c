unit_test(test_json json)
