add_library(bench_parts STATIC host.c
	${PROJECT_SOURCE_DIR}/src/cli/bench/partner.c ${PROJECT_SOURCE_DIR}/src/cli/output.c)
target_link_libraries(bench_parts PUBLIC private dat2 jansson)
foreach(program growth habits limits)
	add_executable(${program} ${program}.c)
	target_link_libraries(${program} bench_parts)
endforeach()
add_executable(contained EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/cli/filtered.c)

foreach(library dat dat2)
	add_executable(latency-${library} dat_versions.c)
	target_link_libraries(latency-${library} PRIVATE ${library})
endforeach()
target_compile_definitions(latency-dat PRIVATE FOR_DAT_1_2)
