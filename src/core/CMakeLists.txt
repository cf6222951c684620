add_library(core STATIC
	access.c attributes.c binding.c calls.c cno.c completion.c connection.c counters.c cr.c csp.c datagram.c
	device.c domain.c ep.c evd.c evd_wait.c extension.c ia.c keys.c memory.c object.c post.c progress.c
	provider.c pz.c queue.c revocation.c rmr.c sp.c srq.c wait.c watermark.c)
target_sources(core PRIVATE status/table.c)
target_link_libraries(core PUBLIC net dat2)
set_target_properties(core PROPERTIES C_VISIBILITY_PRESET hidden)
