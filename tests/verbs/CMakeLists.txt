add_subdirectory(card)

add_executable(verbs_wire_test wire_test.c)
target_link_libraries(verbs_wire_test PRIVATE verbs_protocol cmocka)
add_test(NAME verbs-wire COMMAND verbs_wire_test)

add_executable(verbs_ucm_test ucm_test.c simulator.c)
target_link_libraries(verbs_ucm_test PRIVATE verbs_protocol cmocka)
add_test(NAME verbs-ucm-simulator COMMAND verbs_ucm_test)

add_executable(verbs_helpers_test helpers_test.c ${PROJECT_SOURCE_DIR}/src/transport/verbs/port/helpers.c)
target_link_libraries(verbs_helpers_test PRIVATE base cmocka -Wl,--wrap=pthread_setname_np)
add_test(NAME verbs-helpers COMMAND verbs_helpers_test)

file(GLOB live_topics CONFIGURE_DEPENDS live/*.c)
add_executable(verbs_suite ${live_topics})
target_link_libraries(verbs_suite PRIVATE suite_harness verbs_protocol ibverbs)

file(GLOB card_topics CONFIGURE_DEPENDS on_card/*.c)
add_executable(card_suite ${card_topics} live/scm_stream.c live/streams.c)
target_link_libraries(card_suite PRIVATE suite_harness verbs_protocol card_driver)

add_executable(verbs_attributes attributes.c)
target_link_libraries(verbs_attributes PRIVATE dat2)

add_executable(verbs_instructions instructions.c)
target_link_libraries(verbs_instructions PRIVATE suite_harness ibverbs)

add_library(old_ucm_shim MODULE old_ucm_shim.c)
target_link_libraries(old_ucm_shim PRIVATE ibverbs)
set_target_properties(old_ucm_shim PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# add_guest_test(NAME PART...): one boot of the virtual machine. One processor costs the least, and
# keeps rxe and siw from racing with themselves.
function(add_guest_test name)
	add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/lab/rdma-vm --cpus 1 --timeout 880
		${CMAKE_CURRENT_SOURCE_DIR}/guest ${PROJECT_BINARY_DIR} ${ARGN})
	set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

include(on_card/tests.cmake)

if(NOT DAPPLE_SANITIZE)
	add_test(NAME verbs-linking COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/linking $<TARGET_FILE_DIR:dat2>)
	add_test(NAME verbs-listing COMMAND ${PROJECT_SOURCE_DIR}/tests/cli/apart ${CMAKE_CURRENT_SOURCE_DIR}/listing
		$<TARGET_FILE:command>)
	set_tests_properties(verbs-listing PROPERTIES SKIP_RETURN_CODE 77)
	add_guest_test(verbs-adapters instructions old_programs adapters no_ipv6)
	add_guest_test(verbs-faults faults)
	add_guest_test(verbs-cma sample_cma sample_siw)
	add_guest_test(verbs-scm sample_scm sample_mixed)
	add_guest_test(verbs-ucm sample_ucm)
endif()
