add_executable(suite-faults faults.c wrappers.c)
target_link_libraries(suite-faults suite_harness)
set_target_properties(suite-faults PROPERTIES ENABLE_EXPORTS ON)

# The provider again, but with its calls going to the program's wrappers.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS wrappers.c)
file(STRINGS wrappers.c wraps REGEX "^WRAP")
list(TRANSFORM wraps REPLACE "^WRAP[_A-Z]*\\(([a-z0-9_]+).*" "LINKER:--wrap=\\1")
add_library(faulty_provider MODULE)
target_link_libraries(faulty_provider dapple_provider_objects)
target_link_options(faulty_provider PRIVATE ${wraps} LINKER:-z,nodelete)
set_target_properties(faulty_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GENERATE OUTPUT dat.conf CONTENT
	"dapple-shm u2.0 nonthreadsafe default \"$<TARGET_FILE:faulty_provider>\" dapl.2.0 \"shm\" \"\"\n")
add_suite_test(suite-shm-faults ${isolate} $<TARGET_FILE:suite-faults> dapple-shm
	SETTINGS DAT_OVERRIDE=${CMAKE_CURRENT_BINARY_DIR}/dat.conf)
