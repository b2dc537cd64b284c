foreach(name admission overload retry_after)
  unit_test(test_${name} proxy_upstream)
endforeach()
