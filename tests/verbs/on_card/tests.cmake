# add_card_test(NAME PROFILE MANAGER PROGRAM PATTERN...). The short timers let ucm find dead peers in a second.
function(add_card_test name profile manager program)
	set(adapter dapple-${manager}-card)
	if(profile MATCHES "iwarp|cxgb4")
		set(adapter dapple-cma-rnic)
	endif()
	add_test(NAME card-${name}-${profile}-${manager} COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate
		$<TARGET_FILE:card> ${profile} $<TARGET_FILE:${program}> ${adapter} ${ARGN})
	set_property(TEST card-${name}-${profile}-${manager} PROPERTY ENVIRONMENT SUITE_SCALE=1 SUITE_LOCK_RULES=1
		DAPPLE_PEER_TIMEOUT_MS=5000 DAPL_UCM_WAIT_TIME=2000 DAPL_ACK_TIMER=15)
endfunction()

# add_habit_tests(MANAGER PROFILE...). The card moves a message whole, so none is ever half placed.
function(add_habit_tests manager)
	set(left_out -streams.shared_receive_outlives_*)
	if(NOT manager STREQUAL scm)
		list(APPEND left_out -scm_stream.*)
	endif()
	foreach(profile ${ARGN})
		add_card_test(habits ${profile} ${manager} card_suite ${left_out})
	endforeach()
endfunction()

if(DAPPLE_SANITIZE STREQUAL thread)
	# It sees neither the order that dlopen() gives to a constructor's stores, nor that a handle's table of calls
	# changes in one store, which DAT's macros read as a plain pointer.
	set(unseen_order -threads.adapters_are_opened_* -threads.post_that_races_a_free_*)
	add_card_test(suite mlx5-roce scm suite ${unseen_order})
	add_card_test(suite mlx5 cma suite connecting.* listening.* teardown.* threads.* windows.* ${unseen_order})
	add_habit_tests(ucm mlx5-roce)
elseif(DAPPLE_SANITIZE)
	add_card_test(suite mlx5-roce scm suite)
	add_card_test(suite cxgb4 cma suite)
	add_card_test(suite hns ucm suite connecting.* datagrams.* teardown.* threads.* srq.*)
	add_habit_tests(scm hns)
else()
	add_card_test(suite mlx5 cma suite)
	add_card_test(suite qedr scm suite)
	add_card_test(suite mlx4 ucm suite)
	add_card_test(suite irdma-iwarp cma suite teardown.* transfers.* windows.* invalidation.* protection.*)
	add_card_test(allocator mlx5-roce scm suite-allocator)
	add_card_test(allocator mlx5-roce ucm suite-allocator)
	add_card_test(allocator mlx5 cma suite-allocator)
	add_test(NAME card-doctor COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate
		python3 -B ${CMAKE_CURRENT_LIST_DIR}/doctor_test.py $<TARGET_FILE:card> $<TARGET_FILE:command>)
	add_test(NAME card-attributes COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate $<TARGET_FILE:card> mlx4
		${CMAKE_CURRENT_SOURCE_DIR}/compare-attributes $<TARGET_FILE:verbs_attributes>
		dapple-cma-card dapple-scm-card dapple-ucm-card)
	set_property(TEST card-attributes PROPERTY ENVIRONMENT DAPL_SCM_NETDEV=lo)
	add_habit_tests(scm mlx4 mlx5 mlx5-vf mlx5-roce irdma bnxt_re hns qedr hfi1)
	add_habit_tests(cma mlx4 mlx5-roce irdma-iwarp cxgb4)
	add_habit_tests(ucm mlx4 mlx5-vf irdma)
endif()
