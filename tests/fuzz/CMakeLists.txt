if(NOT DAPPLE_VERBS)
	return()
endif()

# Other trees have the target only so that clang-tidy knows its flags.
set(harness daemon.c device.c entry.c fabric.c fiber.c input.c loopback.c memory.c program.c world.c)
file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
set(src ${PROJECT_SOURCE_DIR}/src)
add_executable(fuzzer EXCLUDE_FROM_ALL ${harness} ${targets}
	${src}/mpxyd/config.c ${src}/registry/catalog/conf.c ${src}/registry/catalog/entry.c)
target_include_directories(fuzzer PRIVATE .)
target_compile_definitions(fuzzer PRIVATE LIBRARY_FOLDER="$<TARGET_FILE_DIR:dat2>")
target_link_libraries(fuzzer PRIVATE relay private iwarp_protocol verbs_protocol)

# The provider for libfabric without what fabric.c replaces, and with plain iWARP to make its connections.
set(ofi bulk.c circuit.c inbound.c ofi.c opening.c outbound.c fabric/hub.c fabric/lanes.c)
list(TRANSFORM ofi PREPEND ${src}/transport/ofi/)
add_library(ofi_on_mock MODULE EXCLUDE_FROM_ALL ${ofi} ${src}/provider/ofi.c)
target_compile_definitions(ofi_on_mock PRIVATE private_transport=iwarp_transport pthread_self=fiber_self)
target_link_libraries(ofi_on_mock PRIVATE shm iwarp)
target_link_options(ofi_on_mock PRIVATE LINKER:--version-script=${src}/provider/provider.map LINKER:-z,undefs)
set_target_properties(ofi_on_mock PROPERTIES OUTPUT_NAME ofi-on-mock SUFFIX .so.2)

add_dependencies(fuzzer ofi_on_mock dapple_provider mcm_provider scm_provider ucm_provider)
set_target_properties(fuzzer PROPERTIES ENABLE_EXPORTS ON) # It replaces some of libc and libibverbs.

if(DAPPLE_SANITIZE MATCHES fuzzer)
	target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
	# Paths through the harness are nothing to search for.
	set_source_files_properties(${harness} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
	return()
endif()

target_sources(fuzzer PRIVATE replay.c)
target_compile_options(fuzzer PRIVATE -O0) # It takes longer to build than to run.
if(NOT DAPPLE_SANITIZE MATCHES address)
	return()
endif()

set_target_properties(fuzzer PROPERTIES EXCLUDE_FROM_ALL OFF)
file(GLOB corpora CONFIGURE_DEPENDS corpus/*.hex)
foreach(corpus ${corpora})
	cmake_path(GET corpus STEM name)
	add_test(NAME fuzz-${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/isolate $<TARGET_FILE:fuzzer>
		--target=${name} ${corpus})
	set_tests_properties(fuzz-${name} PROPERTIES TIMEOUT 120)
endforeach()
