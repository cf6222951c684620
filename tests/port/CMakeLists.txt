if(DAPPLE_SANITIZE)
	return()
endif()

add_executable(old_kernel old_kernel.c)
add_library(old_rdma_core MODULE old_rdma_core.c)
set_target_properties(old_rdma_core PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(isolate ${PROJECT_SOURCE_DIR}/scripts/isolate)
set(suite $<TARGET_FILE:suite>)
set(linux_3_10 ${isolate} $<TARGET_FILE:old_kernel> 3.10)
set(small SETTINGS SUITE_SEED=9 SUITE_SCALE=2)

add_suite_test(linux-3.10-shm ${linux_3_10} ${suite} dapple-shm -*largest* ${small})
add_suite_test(linux-3.10-tcp ${linux_3_10} ${suite} dapple-tcp card.* connecting.* protection.* failures.* ${small})
add_suite_test(linux-3.10-connect ${linux_3_10} $<TARGET_FILE:iwarp_live> dapple-tcp network.*attempt_to_connect)
add_suite_test(linux-3.10-mcm ${linux_3_10} ${PROJECT_SOURCE_DIR}/tests/mcm/with-daemon --set "adapter dapple-tcp"
	$<TARGET_FILE:mpxyd> ${suite} dapple-mcm card.* ${small})
add_suite_test(linux-4.18-shm ${isolate} $<TARGET_FILE:old_kernel> 4.18 ${suite} dapple-shm
	allocated.* failures.* teardown.* threads.* ${small})

add_test(NAME port-floor COMMAND ${here}/with-toolchain floor ${here}/floor ${suite})
add_test(NAME port-portable COMMAND ${here}/with-toolchain dist ${PROJECT_SOURCE_DIR}/tests/iwarp/two-hosts
	python3 -B ${here}/portable.py ${CMAKE_CURRENT_BINARY_DIR}/dist)
set_tests_properties(port-floor port-portable PROPERTIES SKIP_RETURN_CODE 77)
