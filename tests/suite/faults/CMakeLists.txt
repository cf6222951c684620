# Shared, and named on each link line: libgcc has a __wrap_pthread_create that would otherwise win.
add_library(fault_wrappers SHARED wrappers.c)
target_link_libraries(fault_wrappers PRIVATE dapple_crypto)
set_target_properties(fault_wrappers PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS wrappers.c)
file(STRINGS wrappers.c wraps REGEX "^WRAP")
list(TRANSFORM wraps REPLACE "^WRAP[_A-Z]*\\(([a-z0-9_]+).*" "LINKER:--wrap=\\1")
set(copies ${CMAKE_CURRENT_BINARY_DIR}/copies)

# wrap(TARGET FILE LIBRARY...): links a part of Dapple again, with its calls going to the wrappers.
function(wrap target file)
	target_link_libraries(${target} PRIVATE ${ARGN} fault_wrappers)
	target_link_options(${target} PRIVATE ${wraps} LINKER:--no-as-needed,-z,defs,-z,nodelete)
	set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
		LIBRARY_OUTPUT_DIRECTORY ${copies} RUNTIME_OUTPUT_DIRECTORY ${copies})
endfunction()

add_library(faulty_registry MODULE $<TARGET_OBJECTS:dat2>)
wrap(faulty_registry libdat2.so.2 net)
target_link_options(faulty_registry PRIVATE
	LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/registry/libdat2.map LINKER:-soname,libdat2.so.2)
add_library(faulty_provider MODULE)
wrap(faulty_provider libdapple.so.2 dapple_provider_objects)
add_library(faulty_mcm_provider MODULE)
wrap(faulty_mcm_provider libdaplomcm.so.2 mcm_provider_objects)
add_executable(faulty_mpxyd $<TARGET_OBJECTS:mpxyd>)
wrap(faulty_mpxyd mpxyd relay)

add_executable(suite-faults faults.c proxy.c scenarios.c ../../mcm/daemon.c)
target_compile_definitions(suite-faults PRIVATE
	MPXYD="$<TARGET_FILE:faulty_mpxyd>" DAT_CONF="${CMAKE_CURRENT_SOURCE_DIR}/dat.conf")
target_link_libraries(suite-faults suite_harness fault_wrappers)
set_target_properties(suite-faults PROPERTIES ENABLE_EXPORTS ON) # For the sanitizers' settings.
add_dependencies(suite-faults faulty_registry faulty_provider faulty_mcm_provider faulty_mpxyd)

set(faults env LD_LIBRARY_PATH=${copies} $<TARGET_FILE:suite-faults>)
add_suite_test(suite-shm-faults ${isolate} ${faults} dapple-shm faults.*)
add_suite_test(suite-tcp-faults ${isolate} ${faults} dapple-tcp faults.* -*first_open*)
add_suite_test(suite-mcm-faults ${isolate} ${PROJECT_SOURCE_DIR}/tests/mcm/with-daemon --set "adapter dapple-tcp"
	$<TARGET_FILE:mpxyd> ${faults} dapple-mcm faults.* -*first_open*)
add_suite_test(mpxyd-faults ${isolate} ${faults} dapple-mcm proxy.* SETTINGS SUITE_PATIENCE=60)
add_test(NAME faults-complete COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/unwrapped $<TARGET_FILE:faulty_registry>
	$<TARGET_FILE:faulty_provider> $<TARGET_FILE:faulty_mcm_provider> $<TARGET_FILE:faulty_mpxyd>)
