file(GLOB topics CONFIGURE_DEPENDS *.c)
add_executable(suite ${topics})
target_link_libraries(suite suite_harness m)
set_source_files_properties(manual.c PROPERTIES COMPILE_DEFINITIONS ROOT="${PROJECT_SOURCE_DIR}"
	OBJECT_DEPENDS "${PROJECT_SOURCE_DIR}/docs/calls.md;${PROJECT_SOURCE_DIR}/src/registry/libdat2.map")
set_target_properties(suite PROPERTIES ENABLE_EXPORTS ON) # For the sanitizers' settings, and registers.c's CRC.

# add_suite_test(NAME COMMAND... [SETTINGS VARIABLE=VALUE...])
function(add_suite_test name)
	# The sanitized trees run fewer rounds. The seed's parity decides which side listens.
	if(DAPPLE_SANITIZE STREQUAL thread)
		set(tree_settings SUITE_SEED=3 SUITE_SCALE=10)
	elseif(DAPPLE_SANITIZE)
		set(tree_settings SUITE_SEED=2 SUITE_SCALE=10)
	endif()
	cmake_parse_arguments(PARSE_ARGV 1 given "" "" SETTINGS)
	add_test(NAME ${name} COMMAND ${given_UNPARSED_ARGUMENTS})
	set_property(TEST ${name} PROPERTY ENVIRONMENT ${tree_settings} ${given_SETTINGS})
endfunction()

# A namespace of their own keeps other programs from taking a qualifier that a test has just freed.
set(isolate ${PROJECT_SOURCE_DIR}/scripts/isolate)
set(suite $<TARGET_FILE:suite>)
set(data_path addressing.* allocated.* invalidation.* windows.*
	card.* extensions.* failures.* protection.* regions.* revocation.* srq.* transfers.*)

add_suite_test(suite-shm ${isolate} ${suite} dapple-shm)
if(NOT DAPPLE_SANITIZE)
	add_suite_test(suite-shm-seccomp ${isolate} ${suite} dapple-shm ${data_path}
		SETTINGS SUITE_REFUSE_PROCESS_VM=1 SUITE_SEED=4 SUITE_SCALE=20)
	add_suite_test(suite-shm-unprivileged
		${CMAKE_CURRENT_SOURCE_DIR}/unprivileged $<TARGET_FILE_DIR:dat2> ${suite} dapple-shm ${data_path}
		SETTINGS SUITE_SEED=5 SUITE_SCALE=5)
	add_suite_test(suite-auto ${isolate} ${suite} dapple adapter.* card.* connecting.* listening.* registers.* teardown.*
		SETTINGS SUITE_SEED=6 SUITE_SCALE=5)
endif()

add_subdirectory(allocator)
add_subdirectory(faults)
add_subdirectory(unloading)
