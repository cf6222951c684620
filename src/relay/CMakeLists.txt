# The relay knows the fabric only through libdat2. It runs in mpxyd, or in a client that has a device.
add_library(relay STATIC area/area.c area/segments.c
	fabric.c client.c proxy.c listener.c proxy_in.c proxy_out.c relay.c wire.c)
target_link_libraries(relay PUBLIC base dat2)
set_target_properties(relay PROPERTIES C_VISIBILITY_PRESET hidden)
