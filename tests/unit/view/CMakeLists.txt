unit_test(test_budget view)
unit_test(test_markdown view)
unit_test(test_outline view)
unit_test(test_tokens view)
