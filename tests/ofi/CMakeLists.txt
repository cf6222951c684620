add_library(layered_provider MODULE layer.c)
target_include_directories(layered_provider SYSTEM PRIVATE ${LIBFABRIC_HEADERS})
target_link_libraries(layered_provider PRIVATE ofi_provider_objects)
target_link_options(layered_provider PRIVATE LINKER:--wrap=fi_getinfo,--wrap=fi_fabric,--wrap=syscall,-z,nodelete)
set_target_properties(layered_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(entry "default \"$<TARGET_FILE:layered_provider>\" dapl.2.0")
file(GENERATE OUTPUT dat.conf CONTENT "dapple-ofi-layered u2.0 nonthreadsafe ${entry} \"tcp\" \"\"
dapple-ofi-layered u2.0 threadsafe ${entry} \"tcp\" \"\"
dapple-ofi-layered-udp u2.0 nonthreadsafe ${entry} \"udp\" \"\"\n")
set(layered DAT_OVERRIDE=${CMAKE_CURRENT_BINARY_DIR}/dat.conf)

add_executable(ofi_tests fabric.c)
target_compile_definitions(ofi_tests PRIVATE LAYERED_PROVIDER="$<TARGET_FILE:layered_provider>")
target_link_libraries(ofi_tests suite_harness)
set_target_properties(ofi_tests PROPERTIES ENABLE_EXPORTS ON) # For the sanitizers' settings.
add_dependencies(ofi_tests layered_provider ofi_provider dapple_provider)

set(apart ${CMAKE_CURRENT_SOURCE_DIR}/apart)
add_suite_test(ofi ${apart} $<TARGET_FILE:ofi_tests> dapple-ofi-layered SETTINGS ${layered} FABRIC_LIKE=all)

set(suite ${CMAKE_CURRENT_SOURCE_DIR}/spread $<TARGET_FILE:suite>)
set(data_path card.* failures.* midstream.* protection.* revocation.* transfers.*)
if(DAPPLE_SANITIZE STREQUAL thread)
	add_suite_test(suite-ofi-tcp ${suite} dapple-ofi-tcp card.* revocation.* threads.* teardown.*race* SETTINGS SUITE_SCALE=2)
	return()
elseif(DAPPLE_SANITIZE)
	add_suite_test(suite-ofi-like-cxi ${suite} dapple-ofi-layered ${data_path}
		SETTINGS ${layered} FABRIC_LIKE=cxi SUITE_SCALE=2)
	return()
endif()

set(FABRIC_tcp dapple-ofi-tcp)
set(FABRIC_udp dapple-ofi-udp)
set(FABRIC_shm dapple-ofi-shm)
set(FABRIC_like-efa dapple-ofi-layered)
foreach(fabric tcp udp shm like-efa)
	set(adapter ${FABRIC_${fabric}})
	set(settings ${layered} FABRIC_LIKE=efa)
	add_suite_test(suite-ofi-${fabric} ${suite} ${adapter} * -*largest_message* SETTINGS ${settings} SUITE_SCALE=2)
	add_suite_test(random-ofi-${fabric} ${apart} $<TARGET_FILE:random_tester> ${adapter} SETTINGS ${settings} SUITE_SCALE=50)
	add_suite_test(allocator-ofi-${fabric} ${apart} $<TARGET_FILE:suite-allocator> ${adapter} SETTINGS ${settings})
endforeach()

# These need gigabytes, and all their rounds.
add_suite_test(suite-ofi-long ${apart} $<TARGET_FILE:suite> dapple-ofi-shm *largest_message* *counters_wrap*)

# Not the cases that take long: dozens of threads, or hundreds of adapters with megabytes of the provider's each.
# And on a busy machine, udp's repeated packets can outlast the timeout of dtestsrq's bursts.
set(cases --extra "dtest -B 4" --skip dtest-stream --skip *-4x8-[wrs]* --skip *-10x50-* --skip *-L-default --skip *-L-two-*)
add_clients_test(clients-ofi-tcp --adapter dapple-ofi-tcp ${cases})
add_clients_test(clients-ofi-shm --adapter dapple-ofi-shm ${cases})
add_clients_test(clients-ofi-udp --adapter dapple-ofi-udp ${cases} --skip dtestsrq-bursts --skip *-4x8-* --skip dtest-*)
add_clients_test(clients-ofi-udp-dtest --adapter dapple-ofi-udp --extra "dtest -B 4 -b 65537" dtest-*
	--skip dtest-stream --skip dtest-ping-pong-s*)
