add_test(NAME install-examples
	COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/examples.py)
set_tests_properties(install-examples PROPERTIES ENVIRONMENT "EXAMPLES=$<TARGET_FILE_DIR:send_receive>")

# The rest build for themselves, or not at all.
if(DAPPLE_SANITIZE)
	return()
endif()

add_test(NAME install-fresh
	COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/fresh.py -v)
add_test(NAME install-manual COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/manual.py)
add_test(NAME install-reference COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/reference.py)
set_tests_properties(install-reference PROPERTIES ENVIRONMENT MAN_PAGES=${PROJECT_BINARY_DIR}/man)
