if(NOT DAPPLE_SANITIZE) # The sanitizers replace the allocator themselves.
	add_executable(suite-allocator allocator.c)
	target_link_libraries(suite-allocator suite_harness)
	set(allocator $<TARGET_FILE:suite-allocator>)
	add_suite_test(allocator-shm ${isolate} ${allocator} dapple-shm)
	add_suite_test(allocator-tcp ${isolate} ${allocator} dapple-tcp)
	add_suite_test(allocator-mcm ${isolate} ${PROJECT_SOURCE_DIR}/tests/mcm/with-daemon --set "adapter dapple-tcp"
		$<TARGET_FILE:mpxyd> ${allocator} dapple-mcm)
endif()
