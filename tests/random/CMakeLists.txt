add_executable(random_tester board.c link.c mailbox.c player.c random.c traffic.c worker.c)
target_link_libraries(random_tester suite_harness)
set_target_properties(random_tester PROPERTIES ENABLE_EXPORTS ON) # For the sanitizers' settings.
add_dependencies(random_tester dapple_provider mcm_provider mpxyd)

set(isolate ${PROJECT_SOURCE_DIR}/scripts/isolate)
set(tester $<TARGET_FILE:random_tester>)
add_suite_test(random-shm ${isolate} ${tester} dapple-shm)
add_suite_test(random-tcp ${isolate} ${tester} dapple-tcp)
add_suite_test(random-mcm ${isolate} ${PROJECT_SOURCE_DIR}/tests/mcm/with-daemon --set "adapter dapple-tcp"
	$<TARGET_FILE:mpxyd> ${tester} dapple-mcm)
