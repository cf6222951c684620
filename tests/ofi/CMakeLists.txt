add_library(layered_provider MODULE layer.c)
target_include_directories(layered_provider SYSTEM PRIVATE ${LIBFABRIC_HEADERS})
target_link_libraries(layered_provider PRIVATE ofi_provider_objects)
target_link_options(layered_provider PRIVATE LINKER:--wrap=fi_getinfo,--wrap=fi_fabric,-z,nodelete)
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

# Every process takes a while to load libfabric, so each provider gets the topics in which it can differ.
set(suite ${apart} $<TARGET_FILE:suite>)
set(data_path card.* failures.* midstream.* protection.* revocation.* transfers.*)
if(DAPPLE_SANITIZE STREQUAL thread)
	add_suite_test(suite-ofi-tcp ${suite} dapple-ofi-tcp card.* threads.* teardown.*race* SETTINGS SUITE_SCALE=2)
elseif(DAPPLE_SANITIZE)
	add_suite_test(suite-ofi-like-cxi ${suite} dapple-ofi-layered ${data_path}
		SETTINGS ${layered} FABRIC_LIKE=cxi SUITE_SCALE=2)
else()
	add_suite_test(suite-ofi-tcp-a-to-m ${suite} dapple-ofi-tcp [a-m]* -*largest_message* SETTINGS SUITE_SCALE=2)
	add_suite_test(suite-ofi-tcp-n-to-z ${suite} dapple-ofi-tcp [!a-m]* SETTINGS SUITE_SCALE=2)
	add_suite_test(suite-ofi-like-efa ${suite} dapple-ofi-layered ${data_path}
		SETTINGS ${layered} FABRIC_LIKE=efa SUITE_SCALE=2)
	add_suite_test(suite-ofi-udp ${suite} dapple-ofi-udp protection.* transfers.* SETTINGS SUITE_SCALE=2)
	add_suite_test(suite-ofi-shm ${suite} dapple-ofi-shm card.* transfers.* SETTINGS SUITE_SCALE=2)
	# Not on tcp, where version 1.17 leaks sockets.
	add_suite_test(random-ofi ${apart} $<TARGET_FILE:random_tester> dapple-ofi-udp SETTINGS SUITE_SCALE=10)
	add_clients_test(clients-ofi --adapter dapple-ofi-tcp
		dtest-small dtestcm-default dtestx-default dtestx-ud dtestsrq-bursts dapltest-T-check-mixed)
endif()
