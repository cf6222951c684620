add_library(cli OBJECT main.c output.c)
target_sources(cli PRIVATE bench/command.c bench/link.c bench/loops.c bench/measure.c bench/partner.c
	bench/remote.c bench/report.c)
target_link_libraries(cli PUBLIC base dat2 jansson)

# The target name "dapple" is left to the provider, libdapple.
add_executable(command)
target_link_libraries(command PRIVATE cli)
set_target_properties(command PROPERTIES OUTPUT_NAME dapple RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
