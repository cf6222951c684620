add_library(shm STATIC channel.c direct.c grant.c link.c mapped.c rendezvous.c requester.c responder.c shm.c)
target_link_libraries(shm PUBLIC core)
set_target_properties(shm PROPERTIES C_VISIBILITY_PRESET hidden)
