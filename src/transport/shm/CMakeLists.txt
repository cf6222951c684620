add_library(shm STATIC arena.c channel.c direct.c guard.c link.c mapped.c offers.c poll.c rendezvous.c
	outbound.c inbound.c shm.c ways.c)
target_link_libraries(shm PUBLIC soft)
set_target_properties(shm PROPERTIES C_VISIBILITY_PRESET hidden)
