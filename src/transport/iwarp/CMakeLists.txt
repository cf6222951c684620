find_library(ISAL isal REQUIRED)

# The protocol alone. It makes no system call, and needs only the functions of soft/transfer.h.
add_library(iwarp_protocol STATIC
	protocol/crc.c protocol/fault.c protocol/inbound.c protocol/outbound.c protocol/outbox.c
	protocol/segment.c protocol/startup.c protocol/stream.c protocol/terminate.c)
target_link_libraries(iwarp_protocol PUBLIC responder ${ISAL})

add_library(iwarp STATIC
	buffers.c closing.c conn.c iwarp.c liveness.c pump.c socket.c wire.c
	setup/dial.c setup/greeting.c setup/handshake.c setup/listener.c setup/ports.c)
target_link_libraries(iwarp PUBLIC iwarp_protocol soft private)

set_target_properties(iwarp_protocol iwarp PROPERTIES C_VISIBILITY_PRESET hidden)
