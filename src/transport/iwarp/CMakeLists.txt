find_library(ISAL isal REQUIRED)

# The protocol alone. It makes no system call, and needs only the functions of soft/transfer.h.
add_library(iwarp_protocol STATIC crc.c fault.c inbound.c outbound.c outbox.c segment.c startup.c stream.c
	terminate.c)
target_link_libraries(iwarp_protocol PUBLIC responder ${ISAL})

add_library(iwarp STATIC buffers.c closing.c conn.c dial.c greeting.c handshake.c iwarp.c listener.c liveness.c
	ports.c pump.c socket.c wire.c)
target_link_libraries(iwarp PUBLIC iwarp_protocol soft private)

set_target_properties(iwarp_protocol iwarp PROPERTIES C_VISIBILITY_PRESET hidden)
