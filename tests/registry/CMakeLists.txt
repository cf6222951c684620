add_library(mock_provider MODULE mock_provider.c)
target_link_libraries(mock_provider PRIVATE dat2)
set_target_properties(mock_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(registry_probe probe.c)
target_link_libraries(registry_probe PRIVATE base dat2)
set_target_properties(registry_probe PROPERTIES BUILD_RPATH_USE_ORIGIN OFF) # A set-uid copy would ignore it.

add_executable(registry_conf_test conf_test.c ${PROJECT_SOURCE_DIR}/src/registry/catalog/conf.c)
target_link_libraries(registry_conf_test PRIVATE base cmocka)
add_test(NAME registry-conf COMMAND registry_conf_test)

add_executable(registry_handles_test handles_test.c)
target_link_libraries(registry_handles_test PRIVATE dat2 cmocka)
file(GENERATE OUTPUT mock.conf CONTENT
	"mock u2.0 nonthreadsafe default \"$<TARGET_FILE:mock_provider>\" mock.1.0 \"\" \"\"\n")
add_test(NAME registry-handles COMMAND registry_handles_test)
set_tests_properties(registry-handles PROPERTIES ENVIRONMENT DAT_OVERRIDE=${CMAKE_CURRENT_BINARY_DIR}/mock.conf)

set(groups Listing BadFiles Opening Forcing Builtins RealProviders)
if(NOT DAPPLE_SANITIZE)
	list(APPEND groups OldProviders) # They leak.
	add_test(NAME registry-manual COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/manual.py)
	add_test(NAME registry-settings COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/settings.py -v)
	set_property(TEST registry-settings PROPERTY ENVIRONMENT
		PROBE=$<TARGET_FILE:registry_probe> MPXYD=$<TARGET_FILE:mpxyd>)
endif()
add_test(NAME registry-adapters COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/adapters.py ${groups})
set_property(TEST registry-adapters PROPERTY ENVIRONMENT
	PROBE=$<TARGET_FILE:registry_probe> MOCK=$<TARGET_FILE:mock_provider> LIBDAT=$<TARGET_FILE:dat2>
	DEBIAN_LIBRARIES=/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
if(DAPPLE_SANITIZE) # Their dlopen() does not search the folder of the library that calls it.
	set_property(TEST registry-adapters APPEND PROPERTY ENVIRONMENT LD_LIBRARY_PATH=$<TARGET_FILE_DIR:dat2>)
endif()
