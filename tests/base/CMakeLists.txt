add_executable(base_test base_test.c)
target_link_libraries(base_test base cmocka)
add_test(NAME base COMMAND base_test)
