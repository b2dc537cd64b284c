foreach(name guard paths query_string)
  unit_test(test_${name} proxy_frontend)
endforeach()
