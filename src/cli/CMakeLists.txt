add_library(cli OBJECT adapters.c binary.c info.c key.c locate.c main.c meeting.c output.c run.c subprocess.c
	table.c)
target_sources(cli PRIVATE bench/command.c bench/endpoint.c bench/loops.c bench/measure.c bench/partner.c
	bench/remote.c bench/report.c)
target_sources(cli PRIVATE doctor/command.c doctor/findings.c doctor/host.c doctor/key.c doctor/loader.c
	doctor/network.c doctor/program.c doctor/registry.c doctor/transfer.c
	doctor/thorough/pair.c doctor/thorough/report.c doctor/thorough/trials.c)
target_sources(cli PRIVATE doctor/cluster/by_hand.c doctor/cluster/folder.c doctor/cluster/links.c
	doctor/cluster/member.c doctor/cluster/probe.c doctor/cluster/report.c doctor/cluster/survey.c
	doctor/cluster/verdict.c)
target_sources(cli PRIVATE status/command.c status/daemon.c status/describe.c status/gather.c
	status/metrics.c status/print.c status/sockets.c status/tables.c)
target_link_libraries(cli PUBLIC net private dat2 elf jansson)
# An RPATH, not a RUNPATH: the command has to start where LD_LIBRARY_PATH still leads to the old libdat2.
target_link_options(cli INTERFACE LINKER:--disable-new-dtags)

# The target name "dapple" is left to the provider, libdapple.
add_executable(command)
target_link_libraries(command PRIVATE cli)
set_target_properties(command PROPERTIES OUTPUT_NAME dapple RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
