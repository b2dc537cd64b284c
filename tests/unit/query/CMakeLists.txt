unit_test(test_query query)
unit_test(test_grep query)
