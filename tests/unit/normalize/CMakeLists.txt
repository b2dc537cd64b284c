unit_test(test_text normalize)
unit_test(test_responses normalize)
unit_test(test_properties normalize view)
