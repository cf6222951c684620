add_executable(base_test base_test.c)
target_link_libraries(base_test base cmocka)
add_test(NAME base COMMAND base_test)

if(NOT DAPPLE_SANITIZE) # The sanitizers replace the allocator, and need terabytes of address space.
	set(isolate ${PROJECT_SOURCE_DIR}/scripts/isolate)
	add_executable(lock_rules_test lock_rules_test.c)
	target_link_libraries(lock_rules_test base suite_harness)
	add_suite_test(base-lock-rules $<TARGET_FILE:lock_rules_test> dapple-shm)

	add_executable(stacks_test stacks.c)
	target_link_libraries(stacks_test suite_harness)
	add_suite_test(base-stacks ${isolate} prlimit --stack=4294967296: --as=2147483648: $<TARGET_FILE:stacks_test> dapple-tcp)
endif()
