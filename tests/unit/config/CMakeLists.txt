foreach(name test_config test_mistakes test_rule test_writes test_identity test_reference test_typing)
  unit_test(${name} config)
endforeach()
unit_test(test_settings_file client_settings)
