add_executable(dapple_with_wrong_data wrong_data.c)
target_link_libraries(dapple_with_wrong_data PRIVATE cli)
target_link_options(dapple_with_wrong_data PRIVATE -Wl,--wrap=dat_lmr_create)

add_executable(bench_client bench_client.c ${PROJECT_SOURCE_DIR}/src/cli/bench/partner.c)
target_link_libraries(bench_client private)
add_executable(filtered filtered.c)
add_library(crashing_provider MODULE crashing_provider.c)
set_target_properties(crashing_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(puppet puppet.c)
target_link_libraries(puppet dat2)

# One program, with each kind of built-in path to a folder `old` beside it.
add_library(old_program OBJECT old_program.c)
foreach(kind none rpath runpath)
	add_executable(old_program_${kind})
	target_link_libraries(old_program_${kind} old_program dat2)
	set_target_properties(old_program_${kind} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
endforeach()
set_target_properties(old_program_rpath old_program_runpath PROPERTIES INSTALL_RPATH $ORIGIN/old)
target_link_options(old_program_rpath PRIVATE LINKER:--disable-new-dtags)
target_link_options(old_program_runpath PRIVATE LINKER:--enable-new-dtags)
add_executable(old_program_1_2 old_program.c)
target_compile_definitions(old_program_1_2 PRIVATE FOR_DAT_1_2)
target_link_libraries(old_program_1_2 dat)
set_target_properties(old_program_1_2 PROPERTIES BUILD_WITH_INSTALL_RPATH ON)

set(environment COMMAND=$<TARGET_FILE:command> COMMAND_WITH_WRONG_DATA=$<TARGET_FILE:dapple_with_wrong_data>
	OLD_LIBDAT=/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libdat2.so.2 SANITIZERS=${DAPPLE_SANITIZE})

# Runs NAME_test.py, under the launcher that follows the name if there is one.
function(add_command_test name)
	add_test(NAME cli/${name} COMMAND ${ARGN} python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
	set_tests_properties(cli/${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77
		ENVIRONMENT "${environment}"
		# TSan would idle for a second in each run that fails on purpose.
		ENVIRONMENT_MODIFICATION "TSAN_OPTIONS=string_append: atexit_sleep_ms=0")
endfunction()

add_command_test(bench)
add_command_test(key)
add_command_test(bench_hosts ${PROJECT_SOURCE_DIR}/tests/iwarp/two-hosts)
set(apart ${CMAKE_CURRENT_SOURCE_DIR}/apart)
add_command_test(status ${apart})
add_command_test(watching ${apart})
add_command_test(cluster ${apart})
if(NOT DAPPLE_SANITIZE STREQUAL thread) # These two have no threads of their own.
	add_command_test(info ${apart})
	add_command_test(doctor ${apart})
endif()
if(NOT DAPPLE_SANITIZE) # A sanitized library cannot be preloaded into the system's programs.
	add_command_test(run ${apart})
endif()

add_test(NAME cli/bench_report COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/bench_report_test.py)
set_tests_properties(cli/bench_report PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/bench")
