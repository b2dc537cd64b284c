foreach(name test_config test_mistakes test_rule test_writes test_identity test_reference test_typing)
  unit_test(${name} config)
endforeach()
