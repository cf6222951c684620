add_executable(dapple_with_wrong_data wrong_data.c)
target_link_libraries(dapple_with_wrong_data PRIVATE cli)
target_link_options(dapple_with_wrong_data PRIVATE -Wl,--wrap=dat_lmr_create)

# Runs NAME_test.py, under the launcher that follows the name if there is one.
function(add_command_test name)
	add_test(NAME cli/${name} COMMAND ${ARGN} python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
	set_tests_properties(cli/${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77
		ENVIRONMENT "COMMAND=$<TARGET_FILE:command>;COMMAND_WITH_WRONG_DATA=$<TARGET_FILE:dapple_with_wrong_data>"
		# TSan would idle for a second in each run that fails on purpose.
		ENVIRONMENT_MODIFICATION "TSAN_OPTIONS=string_append: atexit_sleep_ms=0")
endfunction()

add_command_test(bench)
add_command_test(bench_hosts ${PROJECT_SOURCE_DIR}/tests/iwarp/two-hosts)

add_test(NAME cli/bench_report COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/bench_report_test.py)
set_tests_properties(cli/bench_report PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/bench")
