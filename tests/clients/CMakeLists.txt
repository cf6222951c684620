# Debian's programs are not built with sanitizers, so they cannot load libraries that are.
if(DAPPLE_SANITIZE)
	return()
endif()

# add_clients_test(NAME ARGUMENT...): see `run --help`. Without namespaces, such tests would share ports.
function(add_clients_test name)
	add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/clients/run --lib $<TARGET_FILE_DIR:dat2> ${ARGN})
	set_tests_properties(${name} PROPERTIES RESOURCE_LOCK clients COST 1000) # One at a time, so they start first.
endfunction()

foreach(program dtest dtestcm dtestx dtestsrq dapltest-T dapltest-P dapltest-L)
	add_clients_test(clients-shm-${program} --adapter dapple-shm ${program}-*)
endforeach()
add_clients_test(clients-auto --adapter dapple
	dtest-small dtestcm-few-descriptors dtestx-default dtestx-ud dtestsrq-bursts dapltest-T-check-mixed)

# A program that asks for a card by name.
add_clients_test(clients-forced-adapter --adapter ofa-v2-ib0 dtest-small dtestx-query)
set_tests_properties(clients-forced-adapter PROPERTIES ENVIRONMENT DAPPLE_IA=dapple-shm)

# Dapple's provider under Debian's libdat2. The second --lib wins.
file(GENERATE OUTPUT dat.conf CONTENT
	"plugged-in u2.0 nonthreadsafe default \"${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libdapple.so.2\" dapl.2.0 \"shm\" \"\"\n")
add_clients_test(clients-old-registry --lib /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} --adapter plugged-in
	dtest-small dtestx-default dtestx-query dapltest-L-few)
set_tests_properties(clients-old-registry PROPERTIES ENVIRONMENT DAT_OVERRIDE=${CMAKE_CURRENT_BINARY_DIR}/dat.conf)

# dapltest exits with 0 even here, and the runner must not be fooled.
add_clients_test(clients-failure-is-seen --adapter no-such-adapter dtest-small dapltest-L-few)
set_tests_properties(clients-failure-is-seen PROPERTIES PASS_REGULAR_EXPRESSION "\n0 of 2 cases passed")

add_test(NAME clients-demo COMMAND ${PROJECT_SOURCE_DIR}/scripts/demo $<TARGET_FILE_DIR:dat2>)
set_tests_properties(clients-demo PROPERTIES RESOURCE_LOCK clients)
