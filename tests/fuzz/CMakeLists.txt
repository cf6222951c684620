# Other trees have the target only so that clang-tidy knows its flags.
set(harness daemon.c device.c entry.c fiber.c input.c loopback.c memory.c program.c world.c)
file(GLOB targets CONFIGURE_DEPENDS targets/*.c)
set(src ${PROJECT_SOURCE_DIR}/src)
add_executable(fuzzer EXCLUDE_FROM_ALL ${harness} ${targets}
	${src}/mpxyd/config.c ${src}/registry/catalog/conf.c ${src}/registry/catalog/entry.c)
target_include_directories(fuzzer PRIVATE .)
target_compile_definitions(fuzzer PRIVATE LIBRARY_FOLDER="$<TARGET_FILE_DIR:dat2>")
target_link_libraries(fuzzer PRIVATE relay private iwarp_protocol verbs_protocol)
add_dependencies(fuzzer dapple_provider mcm_provider scm_provider ucm_provider)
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
