# The relay knows the fabric only through libdat2. It runs in mpxyd, or in a client that has a device.
add_library(relay STATIC area.c segments.c relay/fabric.c relay/guest.c relay/link.c
	relay/listener.c relay/proxy_in.c relay/proxy_out.c relay/relay.c relay/wire.c)
target_link_libraries(relay PUBLIC base dat2)

add_library(mcm STATIC client/attach.c client/channel.c client/mcm.c client/requester.c client/responder.c)
target_link_libraries(mcm PUBLIC core relay)
set_target_properties(relay mcm PROPERTIES C_VISIBILITY_PRESET hidden)
