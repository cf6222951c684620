add_library(ofi STATIC bulk.c circuit.c inbound.c line.c ofi.c opening.c outbound.c
	fabric/hub.c fabric/imports.c fabric/lanes.c fabric/port.c fabric/shim.c)
target_include_directories(ofi SYSTEM PRIVATE ${LIBFABRIC_HEADERS})
target_link_libraries(ofi PUBLIC iwarp ${LIBFABRIC})
set_target_properties(ofi PROPERTIES C_VISIBILITY_PRESET hidden)
