add_library(unloading_plugin MODULE lives.c)
target_link_libraries(unloading_plugin suite_harness)
target_link_options(unloading_plugin PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plugin.map)
set_target_properties(unloading_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(suite-unloading host.c)
target_compile_definitions(suite-unloading PRIVATE PLUGIN="$<TARGET_FILE:unloading_plugin>")
add_dependencies(suite-unloading unloading_plugin)

if(NOT DAPPLE_SANITIZE STREQUAL thread) # It would not see the harness's settings for it, inside a plug-in.
	set(host $<TARGET_FILE:suite-unloading>)
	add_suite_test(unloading-shm ${isolate} ${host} dapple-shm)
	add_suite_test(unloading-tcp ${isolate} ${host} dapple-tcp SETTINGS SUITE_SCALE=10)
	add_suite_test(unloading-mcm ${isolate} ${PROJECT_SOURCE_DIR}/tests/mcm/with-daemon --set "adapter dapple-tcp"
		$<TARGET_FILE:mpxyd> ${host} dapple-mcm SETTINGS SUITE_SCALE=5)
endif()
