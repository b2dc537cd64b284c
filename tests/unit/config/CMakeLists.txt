foreach(name test_config test_mistakes test_rule test_identity test_reference)
  unit_test(${name} config)
endforeach()
