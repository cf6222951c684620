add_executable(mcm_tests clients.c daemon.c endings.c peers.c privacy.c raw.c rings.c wire.c)
target_compile_definitions(mcm_tests PRIVATE MPXYD="$<TARGET_FILE:mpxyd>")
target_link_libraries(mcm_tests suite_harness relay)

set(isolate ${PROJECT_SOURCE_DIR}/scripts/isolate)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(mpxyd $<TARGET_FILE:mpxyd>)
set(suite $<TARGET_FILE:suite>)
set(with_daemon ${isolate} ${here}/with-daemon --set "adapter dapple-tcp")

if(DAPPLE_SANITIZE)
	# The topics in which transports differ most.
	add_suite_test(suite-mcm ${with_daemon} ${mpxyd} ${suite} dapple-mcm
		card.* connecting.* protection.* srq.* teardown.* threads.* -*thousand* SETTINGS SUITE_SEED=2 SUITE_SCALE=2)
	add_suite_test(mcm ${isolate} $<TARGET_FILE:mcm_tests> dapple-mcm SETTINGS SUITE_SEED=2 SUITE_SCALE=3)
	return()
endif()

add_suite_test(suite-mcm ${with_daemon} ${mpxyd} ${suite} dapple-mcm -*largest_message* SETTINGS SUITE_SCALE=2)
add_suite_test(mcm ${isolate} $<TARGET_FILE:mcm_tests> dapple-mcm -*thousand* SETTINGS SUITE_SCALE=5)
add_suite_test(mcm-thousand-kills ${isolate} $<TARGET_FILE:mcm_tests> dapple-mcm *thousand*)
add_suite_test(mcm-container ${here}/container ${mpxyd} $<TARGET_FILE_DIR:dat2> ${suite} card.* extensions.* protection.*
	SETTINGS SUITE_SCALE=2)
set_tests_properties(mcm-container PROPERTIES SKIP_RETURN_CODE 77)
add_suite_test(mcm-daemon ${isolate} python3 -B ${here}/mpxyd_test.py
	SETTINGS MPXYD=${mpxyd} DAPPLE=$<TARGET_FILE:command>)

# Each case has a network namespace of its own, so only the daemon joins it to the fabric.
set(run_clients ${PROJECT_SOURCE_DIR}/tests/clients/run --lib $<TARGET_FILE_DIR:dat2> --adapter dapple-mcm)
add_test(NAME clients-mcm COMMAND ${with_daemon} ${mpxyd} ${run_clients} --extra "dtestsrq -t 2"
	dtest-small dtest-ping-pong-short dtestcm-default dtestcm-wait dtestcm-many-listeners dtestcm-ud
	dtestx-default dtestx-ud dtestx-query dtestsrq-* dapltest-T-brief dapltest-T-rsp-write
	dapltest-P-write dapltest-P-read dapltest-L-few)
set_tests_properties(clients-mcm PROPERTIES RESOURCE_LOCK clients)

add_test(NAME mcm-guest COMMAND ${PROJECT_SOURCE_DIR}/tests/lab/rdma-vm --cpus 1 --timeout 580 env SUITE_PATIENCE=60
	${here}/with-daemon ${mpxyd} ${here}/guest ${PROJECT_BINARY_DIR} pairings short_suite programs own)
