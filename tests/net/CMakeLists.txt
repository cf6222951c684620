# Through the DAT API, between network namespaces that each test makes for itself.
add_executable(net_test calls.c hosts.c job.c layouts.c)
target_compile_definitions(net_test PRIVATE PROVIDER="$<TARGET_FILE:dapple_provider>")
target_link_libraries(net_test network_tools suite_harness)
set_target_properties(net_test PROPERTIES ENABLE_EXPORTS ON) # For the sanitizers' settings.
if(DAPPLE_SANITIZE) # The others differ only in their addresses, or mostly wait.
	set(tests calls.* -*named_once -*slow_peer* layouts.only_ipv6 layouts.one_network_* layouts.variable_*
		layouts.*_refused)
endif()
add_suite_test(net ${PROJECT_SOURCE_DIR}/scripts/isolate $<TARGET_FILE:net_test> dapple ${tests})

# The format of a contact, on hosts that are only tables.
get_target_property(CMAKE_INTERPROCEDURAL_OPTIMIZATION net INTERPROCEDURAL_OPTIMIZATION)
add_executable(contact_test contact_test.c)
target_link_libraries(contact_test net cmocka)
add_test(NAME net-contact COMMAND contact_test)
