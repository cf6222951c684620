# Shared, and named on the provider's link line: libgcc has a __wrap_pthread_create that would otherwise win.
add_library(fault_wrappers SHARED wrappers.c)
set_target_properties(fault_wrappers PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(suite-faults faults.c)
target_link_libraries(suite-faults suite_harness fault_wrappers)

# The provider again, but with its calls going to the wrappers.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS wrappers.c)
file(STRINGS wrappers.c wraps REGEX "^WRAP")
list(TRANSFORM wraps REPLACE "^WRAP[_A-Z]*\\(([a-z0-9_]+).*" "LINKER:--wrap=\\1")
add_library(faulty_provider MODULE)
target_link_libraries(faulty_provider dapple_provider_objects fault_wrappers)
target_link_options(faulty_provider PRIVATE ${wraps} LINKER:--no-as-needed,-z,defs,-z,nodelete)
set_target_properties(faulty_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GENERATE OUTPUT dat.conf CONTENT
	"dapple-shm u2.0 nonthreadsafe default \"$<TARGET_FILE:faulty_provider>\" dapl.2.0 \"shm\" \"\"\n")
add_suite_test(suite-shm-faults ${isolate} $<TARGET_FILE:suite-faults> dapple-shm
	SETTINGS DAT_OVERRIDE=${CMAKE_CURRENT_BINARY_DIR}/dat.conf)
