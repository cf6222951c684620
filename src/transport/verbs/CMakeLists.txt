# The protocols, which need no device.
add_library(verbs_protocol STATIC message.c route.c ucm_machine.c)
target_link_libraries(verbs_protocol PUBLIC base)

add_library(verbs STATIC
	cma.c cq.c dialler.c directory.c express.c handshake.c host.c link.c mailbox.c memory.c path.c port.c
	removal.c scm.c srq.c transfer.c tuning.c ucm.c verbs.c)
target_link_libraries(verbs PUBLIC core verbs_protocol ibverbs)
set_target_properties(verbs verbs_protocol PROPERTIES C_VISIBILITY_PRESET hidden)
