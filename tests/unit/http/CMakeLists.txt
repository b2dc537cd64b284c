unit_test(test_request proxy_http)
