# The protocol alone. These link its objects, and so must be compiled as they are.
get_target_property(CMAKE_INTERPROCEDURAL_OPTIMIZATION iwarp_protocol INTERPROCEDURAL_OPTIMIZATION)
add_executable(iwarp_codec_test protocol/codec_test.c)
add_executable(iwarp_stream_test protocol/stream_test.c protocol/end.c)
foreach(part codec stream)
	target_link_libraries(iwarp_${part}_test iwarp_protocol cmocka)
	if(NOT DAPPLE_SANITIZE STREQUAL thread) # They have one thread.
		add_test(NAME iwarp-${part} COMMAND iwarp_${part}_test)
	endif()
endforeach()
unset(CMAKE_INTERPROCEDURAL_OPTIMIZATION)

# Through the DAT API, against a mock peer and on networks that fail. They use the suite's harness.
file(GLOB live_sources CONFIGURE_DEPENDS live/*.c)
list(FILTER live_sources EXCLUDE REGEX /tools.c$)
add_library(network_tools OBJECT live/tools.c)
target_include_directories(network_tools PUBLIC ../harness live)
target_link_libraries(network_tools PUBLIC suite_harness)
add_executable(iwarp_live ${live_sources})
target_compile_definitions(iwarp_live PRIVATE PROVIDER="$<TARGET_FILE:dapple_provider>")
target_link_libraries(iwarp_live network_tools suite_harness)
set_target_properties(iwarp_live PROPERTIES ENABLE_EXPORTS ON) # For the sanitizers' settings.

set(isolate ${PROJECT_SOURCE_DIR}/scripts/isolate)
set(two_hosts ${CMAKE_CURRENT_SOURCE_DIR}/two-hosts)
set(suite $<TARGET_FILE:suite>)

# The mock peer speaks plain iWARP.
set(live ${isolate} $<TARGET_FILE:iwarp_live> dapple-iwarp -addresses.* -network.*stopped_peer*)
set(live_private ${isolate} $<TARGET_FILE:iwarp_live> dapple-tcp addresses.* network.*)

if(DAPPLE_SANITIZE)
	add_suite_test(iwarp-live ${live} -network.*)
	add_suite_test(tcp-live ${live_private} -network.*stopped_peer*) # Those mostly wait.
	add_suite_test(suite-tcp ${isolate} ${suite} dapple-tcp)
	return()
endif()

add_suite_test(iwarp-live ${live} -network.partition* -network.short*)
add_suite_test(tcp-live ${live_private})
add_suite_test(suite-iwarp ${two_hosts} ${suite} dapple-iwarp card.* protection.* registers.* revocation.* transfers.*
	SETTINGS SUITE_SEED=7 SUITE_SCALE=5)
add_suite_test(suite-tcp ${isolate} ${suite} dapple-tcp SETTINGS SUITE_SCALE=30)
add_suite_test(suite-two-hosts ${two_hosts} ${suite} dapple SETTINGS SUITE_SEED=8 SUITE_SCALE=10)

# The cases with 500 endpoints take over a minute each on TCP. Across the veth pair each program runs in its main
# modes; by hand, `two-hosts clients-across --adapter dapple` runs all cases.
set(across ${CMAKE_CURRENT_SOURCE_DIR}/clients-across --lib $<TARGET_FILE_DIR:dat2>)
add_clients_test(clients-tcp --adapter dapple-tcp --skip *-10x50-* --skip dtest-ping-pong-sizes)
add_clients_test(clients-tcp-sizes --adapter dapple-tcp --extra "dtest -B 50" dtest-ping-pong-sizes)
add_test(NAME clients-two-hosts COMMAND ${two_hosts} ${across} --adapter dapple
	dtest-default dtest-stream dtest-ping-pong-check dtestcm-default dtestcm-ud dtestx-ud* dtestsrq-*
	dapltest-T-check-* dapltest-T-rsp-mixed dapltest-T-4x8-mixed dapltest-P-* dapltest-L-few)

# Against code that is not ours. The first has tshark decode the extension, with immediate data and atomics.
add_test(NAME iwarp-tshark COMMAND ${two_hosts} ${CMAKE_CURRENT_SOURCE_DIR}/interop/decode host1 0,1,2,3,8,10,11
	${across} --adapter dapple-iwarp dtestx-default dapltest-T-brief)
add_test(NAME iwarp-siw COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/interop/run $<TARGET_FILE_DIR:dat2>)

set_tests_properties(suite-iwarp suite-two-hosts clients-two-hosts iwarp-tshark PROPERTIES SKIP_RETURN_CODE 77)
